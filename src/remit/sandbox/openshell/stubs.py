"""gRPC, and the definitions that the `openshell` package ships. Importing this says how to get them."""

from remit.core.extras import require

require("openshell", "grpc", "openshell")

import grpc  # noqa: E402
from google.protobuf import json_format, message, text_format  # noqa: E402
from openshell._proto import datamodel_pb2 as model  # noqa: E402
from openshell._proto import openshell_pb2 as api  # noqa: E402
from openshell._proto import openshell_pb2_grpc as service  # noqa: E402
from openshell._proto import sandbox_pb2 as schema  # noqa: E402

__all__ = ["api", "grpc", "json_format", "message", "model", "schema", "service", "text_format"]
