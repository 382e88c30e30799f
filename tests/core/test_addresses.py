import pytest

from remit.core.addresses import is_public


@pytest.mark.parametrize("form", ["{}", "::ffff:{}", "64:ff9b::{}", "::{}"])
def test_an_address_is_judged_by_the_ipv4_address_that_it_carries(form):
    assert is_public(form.format("93.184.216.34"))
    assert not any(is_public(form.format(each)) for each in ("127.0.0.1", "10.0.0.1", "169.254.169.254", "224.0.0.1"))


@pytest.mark.parametrize("address", ["::1", "::", "fe80::1%eth0", "fd00::1", "ff0e::1", "2002:7f00:1::"])
def test_other_addresses_that_are_not_public(address):
    assert not is_public(address)
