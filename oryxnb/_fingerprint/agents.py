"""Reads pydantic-ai's agents, models and tools, and pydantic-evals' judges. Only here are private names read."""

import inspect
from typing import Any

from pydantic_ai import Agent, Tool
from pydantic_ai.models import Model
from pydantic_ai.toolsets import FunctionToolset
from pydantic_evals.evaluators import (
    Evaluator,
    FunctionEvaluator,
    GEval,
    LLMJudge,
    StructuredJudge,
    llm_as_a_judge,
)

from oryxnb._fingerprint import secrets
from oryxnb._fingerprint.libraries import given_fields

JUDGES = (LLMJudge, GEval, StructuredJudge)

# Every agent has these, or they only watch it.
_BUILT_IN = ("ToolSearch", "PendingMessageDrainCapability", "Instrumentation")
_OVERRIDES = ("model", "deps", "instructions", "model_settings", "tools", "toolsets")
_MODEL_PARTS = (
    "function",
    "stream_function",
    "custom_output_text",
    "custom_output_args",
    "seed",
    "models",
    "wrapped",
)


def _set(found: dict[str, Any]) -> dict[str, Any]:
    """Without what is unset, so that reading one more part later changes nobody's key."""
    empty = (list, tuple, dict)
    return {k: v for k, v in found.items() if v is not None and v is not False and not (type(v) in empty and not v)}


def _agent(agent: Agent[Any, Any]) -> dict[str, Any]:
    capabilities = agent._root_capability.capabilities
    overrides = {name: override.value for name in _OVERRIDES if (override := getattr(agent, f"_override_{name}").get())}
    return {
        "model": agent.model,
        "settings": agent.model_settings,
        "instructions": [each.instruction for each in agent._instructions],
        "system_prompt": [
            *agent._system_prompts,
            *(each.function for each in agent._system_prompt_functions),
        ],
        "output_type": agent.output_type,
        "output_validators": [each.function for each in agent._output_validators],
        "tools": list(agent._function_toolset.tools.values()),
        "toolsets": [*agent._user_toolsets, *agent._dynamic_toolsets],
        "capabilities": [each for each in capabilities if type(each).__name__ not in _BUILT_IN],
        "retries": None if (limits := (agent._max_tool_retries, agent._max_output_retries)) == (1, 1) else limits,
        "override": overrides,
    }


def _model(model: Model) -> dict[str, Any]:
    state = vars(model)
    own = {name: state[name] for name in _MODEL_PARTS if name in state}
    if "wrapped" in own or "models" in own:
        return own
    secrets.learn(getattr(getattr(state.get("_provider"), "client", None), "api_key", None))
    return {"name": model.model_name, "base_url": model.base_url, "settings": model.settings, **own}


def _tool(tool: Tool[Any]) -> dict[str, Any]:
    # A schema made from a signature is covered by it, and its spelling can change with an upgrade.
    by_hand = inspect.getfullargspec(tool.function).varkw is not None
    names = ("name", "description", "function", "prepare", "strict", "max_retries")
    return {name: getattr(tool, name) for name in names} | {"schema": by_hand and tool.function_schema.json_schema}


def parts(value: Any) -> dict[str, Any] | None:
    """What can change the answers of an agent, model, tool or evaluator; None for any other object."""
    if isinstance(value, Agent):
        return _set(_agent(value))
    if isinstance(value, Model):
        return _set(_model(value))
    if isinstance(value, Tool):
        return _set(_tool(value))
    if isinstance(value, FunctionToolset):
        return _set({"tools": list(value.tools.values()), "instructions": value._instructions})
    if isinstance(value, FunctionEvaluator):
        return _set({"function": value.function, "version": value.version})
    if isinstance(value, Evaluator):
        given = {name: item for name, item in given_fields(value).items() if name != "evaluation_name"}
        return given | {"model": value.model or llm_as_a_judge._default_model} if isinstance(value, JUDGES) else given
    return None


def variables(value: Any) -> list[str]:
    """Where a judge's model is only a name, the environment says which server answers to it."""
    model = (value.model or llm_as_a_judge._default_model) if isinstance(value, JUDGES) else None
    return [f"{model.partition(':')[0].partition('-')[0].upper()}_BASE_URL"] if isinstance(model, str) else []
