"""Says what is in a bundle: the third-party notices for people, and the SBOM for programs."""

import uuid
from collections.abc import Sequence

from cyclonedx.contrib.license.factories import LicenseFactory
from cyclonedx.model import HashAlgorithm, HashType, Property
from cyclonedx.model.bom import Bom, BomMetaData
from cyclonedx.model.component import Component, ComponentType
from cyclonedx.output.json import JsonV1Dot6
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL
from packaging.utils import canonicalize_name

from remit.core.errors import RemitError
from remit.lifecycle.releases import checksum
from scripts.release.packages import Source
from scripts.release.wheels import Wheel

_RULE = "=" * 100


def notices(own: Wheel, others: Sequence[Wheel]) -> str:
    parts = [f"remit {own.version} is licensed under {own.licence}. This bundle also holds these, unchanged.\n"]
    for wheel in others:
        parts.append(f"{_RULE}\n{wheel.name} {wheel.version}\nLicence: {wheel.licence or 'as below'}\n{_RULE}\n")
        parts += [f"--- {name}\n\n{text.strip()}\n" for name, text in wheel.texts.items()]
        if not wheel.texts:
            parts.append("Its wheel has no licence text.\n")
    return "\n".join(parts)


def sbom(source: Source, own: Wheel, others: Sequence[Wheel], extras: Sequence[str]) -> str:
    """Return CycloneDX 1.6, which is the same each time for the same commit and wheels."""
    # The `remit` on PyPI is someone else's.
    root = _component(own, ComponentType.APPLICATION, "generic")
    root.properties.add(Property(name="remit:commit", value=source.commit))
    components = {each.name: _component(each, ComponentType.LIBRARY, "pypi") for each in others}
    bom = Bom(
        serial_number=uuid.uuid5(uuid.NAMESPACE_OID, " ".join(checksum(each.path) for each in (own, *others))),
        metadata=BomMetaData(component=root, timestamp=source.time),
        components=components.values(),
    )
    for name, needed in _needs(own, others, extras).items():
        bom.register_dependency(components.get(name, root), [components[each] for each in needed])
    text: str = JsonV1Dot6(bom).output_as_string(indent=2)
    if problem := JsonStrictValidator(SchemaVersion.V1_6).validate_str(text):
        raise RemitError(f"The SBOM is not valid CycloneDX: {problem}")
    return text + "\n"


def _component(wheel: Wheel, kind: ComponentType, registry: str) -> Component:
    return Component(
        type=kind,
        name=wheel.name,
        version=wheel.version,
        description=wheel.summary or None,
        bom_ref=f"{wheel.name}=={wheel.version}",
        purl=PackageURL(registry, name=wheel.name, version=wheel.version),
        hashes=[HashType(alg=HashAlgorithm.SHA_256, content=checksum(wheel.path))],
        licenses=[LicenseFactory().make_from_string(wheel.licence)] if wheel.licence else [],
    )


def _needs(own: Wheel, others: Sequence[Wheel], extras: Sequence[str]) -> dict[str, set[str]]:
    """Return what each wheel needs on this platform, with the extras that the others ask of it."""
    wheels, needs = {each.name: each for each in (own, *others)}, dict[str, set[str]]()
    waiting, seen = [(own.name, extra) for extra in ("", *extras)], set[tuple[str, str]]()
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        needed = needs.setdefault(name, set())
        for requirement in wheels[name].requires:
            if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
                if (other := canonicalize_name(requirement.name)) not in wheels:
                    raise RemitError(f"The bundle lacks {other}, which {name} needs")
                needed |= {other} - {name}
                waiting += [(other, each) for each in ("", *requirement.extras)]
    return needs
