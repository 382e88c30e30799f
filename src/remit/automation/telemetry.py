"""Traces and metrics. They hold names, ids, states and counts, and never any input, argument, result or error."""

import time
from collections.abc import Iterable, Mapping

from opentelemetry import trace
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import remit
from remit.agents.results import Event, RunResult
from remit.automation.work import Work
from remit.core.errors import RemitError

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)


class Telemetry:
    """Nothing is sent unless OpenTelemetry's own variables name an endpoint. `open_jobs` is for others to keep."""

    def __init__(self, variables: Mapping[str, str], worker: str) -> None:
        self.open_jobs: Mapping[tuple[str, str], int] = {}
        about = {"service.name": variables.get("OTEL_SERVICE_NAME", "remit"), "service.version": remit.__version__}
        resource = Resource.create(about | {"service.instance.id": worker})
        self._traces = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._tracer: trace.Tracer = trace.NoOpTracer()
        readers: list[MetricReader] = [PrometheusMetricReader(disable_target_info=True)]
        if _is_wanted(variables, "TRACES"):
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

            self._traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
            self._tracer = self._traces.get_tracer("remit")
        if _is_wanted(variables, "METRICS"):
            from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

            readers.append(PeriodicExportingMetricReader(OTLPMetricExporter()))
        self._meters = MeterProvider(readers, resource, shutdown_on_exit=False)
        meter = self._meters.get_meter("remit")
        self.requests = meter.create_counter("remit.http.requests", description="Requests, by route and status")
        self.legs = meter.create_counter(
            "remit.runs", description="Runs of jobs, by how they ended or that they parked"
        )
        self.calls = meter.create_counter("remit.tool.calls", description="Tool calls, by what became of them")
        self.tokens = meter.create_counter("remit.model.tokens", description="Tokens of runs that have ended")
        self.seconds = meter.create_histogram("remit.run.duration", "s", explicit_bucket_boundaries_advisory=_SECONDS)
        meter.create_observable_gauge("remit.jobs.open", [self._open], description="On all workers, by state")

    def close(self) -> None:
        self._traces.shutdown()
        self._meters.shutdown(5000)

    def watch(self, job: str, work: Work) -> "Watch":
        return Watch(self, self._tracer, job, work)

    def _open(self, _: CallbackOptions) -> Iterable[Observation]:
        return [
            Observation(count, {"agent": agent, "state": state}) for (agent, state), count in self.open_jobs.items()
        ]


class Watch:
    """One leg of a job: a span, with one for each turn, and in those one for each call."""

    def __init__(self, telemetry: Telemetry, tracer: trace.Tracer, job: str, work: Work) -> None:
        self._telemetry, self._tracer, self._began = telemetry, tracer, time.monotonic()
        self._about = {"agent": work.agent, "trigger": work.trigger}
        names = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": work.agent, "remit.job.id": job}
        self._span = tracer.start_span(f"invoke_agent {work.agent}", attributes=names | {"remit.trigger": work.trigger})
        self._turn: trace.Span | None = None

    def __call__(self, event: Event) -> None:
        if event.kind == "turn":
            self._end_turn()
            names = {"gen_ai.agent.name": event.agent, "gen_ai.request.model": event.text}
            self._turn = self._tracer.start_span("turn", trace.set_span_in_context(self._span), attributes=names)
        elif call := event.call:
            # A model makes up the name of a tool that does not exist, and may put anything in it.
            tool = call.tool if call.what or call.status != "refused" else "unknown"
            self._telemetry.calls.add(1, {"tool": tool, "status": call.status})
            about = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "remit.status": call.status}
            self._tracer.start_span(
                f"execute_tool {tool}",
                trace.set_span_in_context(self._turn or self._span),
                attributes={**about, "remit.rule": call.rule, "remit.receipt": call.receipt},
                start_time=time.time_ns() - int(call.seconds * 1e9),
            ).end()

    def end(self, result: RunResult | None) -> None:
        """With no `result`, it has parked."""
        outcome = str(result.termination) if result else "parked"
        self._telemetry.legs.add(1, {**self._about, "outcome": outcome})
        self._telemetry.seconds.record(time.monotonic() - self._began, self._about)
        self._span.set_attribute("remit.outcome", outcome)
        for kind, count in (("input", result.input_tokens), ("output", result.output_tokens)) if result else ():
            self._telemetry.tokens.add(count, {"agent": self._about["agent"], "type": kind})
            self._span.set_attribute(f"gen_ai.usage.{kind}_tokens", count)
        if result and result.status:
            self._span.set_status(trace.StatusCode.ERROR)
        self._end_turn()
        self._span.end()

    def _end_turn(self) -> None:
        if self._turn:
            self._turn.end()


def _is_wanted(variables: Mapping[str, str], signal: str) -> bool:
    def setting(name: str) -> str:
        return variables.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or variables.get(f"OTEL_EXPORTER_OTLP_{name}", "")

    if not setting("ENDPOINT") or variables.get(f"OTEL_{signal}_EXPORTER") == "none":
        return False
    if setting("PROTOCOL") not in ("", "http/protobuf"):
        raise RemitError("remit sends OTLP only as http/protobuf", "Use the collector's HTTP port, usually 4318.")
    return True
