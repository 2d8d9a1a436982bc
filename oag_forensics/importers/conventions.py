"""The attribute names of each tracing convention. To support another one, edit only this file:

1. Add an entry to `_CONVENTIONS` that maps each fact to the attributes that hold it.
2. If the convention has its own attribute for the kind of span, add that to `ROLE_ATTRIBUTES`.

Names are tried in order and the first with a value is used, so aliases are never added up. Put new
entries last, so that traces which were already imported are still read in the same way.
"""

from enum import StrEnum


class SpanRole(StrEnum):
    MODEL = "model"
    TOOL = "tool"
    AGENT = "agent"
    STEP = "step"  # part of an agent's work that is not a call


# The attributes that give a span's role, with their values in lower case. Other values mean STEP.
ROLE_ATTRIBUTES: dict[str, dict[SpanRole, tuple[str, ...]]] = {
    "gen_ai.operation.name": {
        SpanRole.MODEL: ("chat", "text_completion", "generate_content", "embeddings", "call_llm"),
        SpanRole.TOOL: ("execute_tool",),
        SpanRole.AGENT: ("invoke_agent", "invoke_workflow"),
    },
    "openinference.span.kind": {
        SpanRole.MODEL: ("llm", "embedding"),
        SpanRole.TOOL: ("tool",),
        SpanRole.AGENT: ("agent",),
    },
    "traceloop.span.kind": {SpanRole.TOOL: ("tool",), SpanRole.AGENT: ("agent", "workflow")},
    "llm.request.type": {SpanRole.MODEL: ("chat", "completion", "embedding", "rerank")},
}

# The values above that mean a model call for search, not for generating text.
RETRIEVAL_KINDS = ("embeddings", "embedding", "rerank")

# Spans that look like calls but are not, known by an attribute and its values (None for any value).
NOT_CALLS: dict[str, tuple[str, ...] | None] = {
    "logfire.span_type": ("pending_span",),  # announces a span that is sent again when it ends
    "gen_ai.tool.name": ("(merged tools)",),  # ADK's summary of parallel calls
    "pydantic_ai.tool.deferral.name": None,  # the tool call was deferred, and did not run
}

# In `model_input` and `model_output`, a name that ends in a dot matches every attribute with that
# prefix, and all the matches are kept.
_CONVENTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "OpenTelemetry": {
        "provider": ("gen_ai.provider.name", "gen_ai.system"),
        "model": ("gen_ai.response.model", "gen_ai.request.model"),
        "prompt_version": ("gen_ai.prompt.version",),
        "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        "cache_read": ("gen_ai.usage.cache_read.input_tokens",),
        "cache_write": ("gen_ai.usage.cache_creation.input_tokens",),
        "reasoning_tokens": ("gen_ai.usage.reasoning.output_tokens",),
        "tool": ("gen_ai.tool.name",),
        "call_id": ("gen_ai.tool.call.id",),
        "agent": ("gen_ai.agent.name",),
        "workflow": ("gen_ai.workflow.name",),
        "user": ("user.id", "enduser.id"),
        "service": ("service.name",),
        "error_type": ("error.type",),
        "exception": ("exception.message", "exception.type"),
        "model_input": ("gen_ai.system_instructions", "gen_ai.input.messages", "gen_ai.prompt"),
        "model_output": ("gen_ai.output.messages", "gen_ai.completion"),
        "tool_input": ("gen_ai.tool.call.arguments",),
        "tool_output": ("gen_ai.tool.call.result",),
        "evaluation": ("gen_ai.evaluation.name",),
        "evaluation_label": ("gen_ai.evaluation.score.label",),
    },
    "OpenInference": {
        "provider": ("llm.provider", "llm.system"),
        "model": ("llm.model_name", "embedding.model_name"),
        "prompt_version": ("llm.prompt_template.version",),
        "input_tokens": ("llm.token_count.prompt",),
        "output_tokens": ("llm.token_count.completion",),
        "total_tokens": ("llm.token_count.total",),
        "cache_read": ("llm.token_count.prompt_details.cache_read",),
        "cache_write": ("llm.token_count.prompt_details.cache_write",),
        "reasoning_tokens": ("llm.token_count.completion_details.reasoning",),
        "cost": ("llm.cost.total",),
        "input_cost": ("llm.cost.prompt",),
        "output_cost": ("llm.cost.completion",),
        "tool": ("tool.name",),
        "agent": ("agent.name",),
        "model_input": ("input.value", "llm.input_messages."),
        "model_output": ("output.value", "llm.output_messages."),
        "tool_input": ("input.value",),
        "tool_output": ("output.value",),
    },
    "OpenLLMetry": {
        "prompt_version": ("traceloop.prompt.version",),
        "total_tokens": ("llm.usage.total_tokens",),
        "cache_read": ("gen_ai.usage.cache_read_input_tokens",),
        "cache_write": ("gen_ai.usage.cache_creation_input_tokens",),
        "reasoning_tokens": ("gen_ai.usage.reasoning_tokens", "llm.usage.reasoning_tokens"),
        "entity": ("traceloop.entity.name",),
        "workflow": ("traceloop.workflow.name",),
        "model_input": ("gen_ai.prompt.",),
        "model_output": ("gen_ai.completion.",),
        "tool_input": ("traceloop.entity.input",),
        "tool_output": ("traceloop.entity.output",),
    },
    "Strands": {
        "total_tokens": ("gen_ai.usage.total_tokens",),
        "cache_write": ("gen_ai.usage.cache_write_input_tokens",),
        "tool_status": ("gen_ai.tool.status",),
    },
    "pydantic-ai": {
        "input_tokens": ("gen_ai.aggregated_usage.input_tokens",),
        "output_tokens": ("gen_ai.aggregated_usage.output_tokens",),
        "cache_read": (
            "gen_ai.usage.details.cache_read_tokens",
            "gen_ai.aggregated_usage.cache_read.input_tokens",
        ),
        "cache_write": (
            "gen_ai.usage.details.cache_write_tokens",
            "gen_ai.aggregated_usage.cache_creation.input_tokens",
        ),
        "cost": ("operation.cost",),
        "tool_input": ("tool_arguments",),
        "tool_output": ("tool_response",),
    },
    "ADK": {
        "model_input": ("gcp.vertex.agent.llm_request",),
        "model_output": ("gcp.vertex.agent.llm_response",),
        "tool_input": ("gcp.vertex.agent.tool_call_args",),
        "tool_output": ("gcp.vertex.agent.tool_response",),
    },
    "any-agent": {
        "input_cost": ("gen_ai.usage.input_cost",),
        "output_cost": ("gen_ai.usage.output_cost",),
        "model_output": ("gen_ai.output",),
        "tool_input": ("gen_ai.tool.args",),
        "tool_output": ("gen_ai.output",),
    },
}
ATTRIBUTE_NAMES = {
    fact: tuple(name for names in _CONVENTIONS.values() for name in names.get(fact, ()))
    for convention in _CONVENTIONS.values()
    for fact in convention
}

# The older way to record content: one span event for each message.
MESSAGE_EVENTS = {
    "input": tuple(f"gen_ai.{who}.message" for who in ("system", "user", "assistant", "tool")),
    "output": ("gen_ai.choice",),
}
EXCEPTION_EVENT = "exception"
EVALUATION_EVENT = "gen_ai.evaluation.result"
# "true" and "yes" are left out, because the question may have been "is it toxic?".
EVALUATION_LABELS = {
    **dict.fromkeys(("pass", "passed", "correct", "relevant", "accepted"), True),
    **dict.fromkeys(("fail", "failed", "incorrect", "not_relevant", "rejected"), False),
}
FAILED_TOOL_STATUSES = ("error", "failed", "failure")
# These frameworks put their own name in the attribute for the model's provider.
NOT_PROVIDERS = ("strands-agents", "gcp.vertex.agent", "langchain")
