import sys

from remit.core.errors import RemitError
from remit.core.home import Home
from remit.service.server import serve

try:
    if "--take-over" in sys.argv:
        from remit.service import client

        client.stop(Home.locate())
    serve(Home.locate())
except (RemitError, OSError) as error:
    sys.exit(str(error))
