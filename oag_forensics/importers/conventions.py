"""What each convention and emitter calls things. A new emitter is a few rows here.

Names are tried in order and the first with a value counts, so aliases are never added up.
"""

from enum import StrEnum


class Role(StrEnum):
    MODEL = "model"
    TOOL = "tool"
    AGENT = "agent"
    STEP = "step"  # part of an agent's work, but no call


# The attribute that says what a span is, and its values in lower case. Others are steps.
ROLES: dict[str, dict[Role, tuple[str, ...]]] = {
    "gen_ai.operation.name": {
        Role.MODEL: ("chat", "text_completion", "generate_content", "embeddings", "call_llm"),
        Role.TOOL: ("execute_tool",),
        Role.AGENT: ("invoke_agent", "invoke_workflow"),
    },
    "openinference.span.kind": {
        Role.MODEL: ("llm", "embedding"),
        Role.TOOL: ("tool",),
        Role.AGENT: ("agent",),
    },
    "traceloop.span.kind": {Role.TOOL: ("tool",), Role.AGENT: ("agent", "workflow")},
    "llm.request.type": {Role.MODEL: ("chat", "completion", "embedding", "rerank")},
}

# Of the values above, those of a model call that is no chat.
RETRIEVALS = ("embeddings", "embedding", "rerank")

# Spans that look like calls and are none: an attribute, and its values (None: any).
NO_CALLS: dict[str, tuple[str, ...] | None] = {
    "logfire.span_type": ("pending_span",),  # announces a span that is sent again when it ends
    "gen_ai.tool.name": ("(merged tools)",),  # ADK's summary of parallel calls
    "pydantic_ai.tool.deferral.name": None,  # the tool was put off, and did not run
}

# A name that ends in a dot stands for all the attributes that it begins.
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
NAMES = {
    fact: tuple(name for names in _CONVENTIONS.values() for name in names.get(fact, ()))
    for convention in _CONVENTIONS.values()
    for fact in convention
}

# The older way to record content: one span event a message.
MESSAGE_EVENTS = {
    "input": tuple(f"gen_ai.{who}.message" for who in ("system", "user", "assistant", "tool")),
    "output": ("gen_ai.choice",),
}
EXCEPTION_EVENT = "exception"
EVALUATION_EVENT = "gen_ai.evaluation.result"
# Not "true" or "yes": what those mean turns on the question, which may be "is it toxic?".
EVALUATION_LABELS = {
    **dict.fromkeys(("pass", "passed", "correct", "relevant", "accepted"), True),
    **dict.fromkeys(("fail", "failed", "incorrect", "not_relevant", "rejected"), False),
}
FAILED_TOOL_STATUSES = ("error", "failed", "failure")
# Frameworks that write their own name where the provider's belongs.
NO_PROVIDERS = ("strands-agents", "gcp.vertex.agent", "langchain")
