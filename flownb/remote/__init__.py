"""Steps that run on the workers of a module, over NATS, JetStream or gRPC."""

from flownb.remote.calling import Modules
from flownb.remote.errors import ModuleError, PartialResult
from flownb.remote.serving import serve_module
from flownb.remote.signals import listen_for_signals

__all__ = ["ModuleError", "Modules", "PartialResult", "listen_for_signals", "serve_module"]
