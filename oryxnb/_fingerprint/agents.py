"""Reads pydantic-ai's agents, models and tools, and pydantic-evals' judges. Only here are private names read."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic_ai import Agent, Tool
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import FunctionToolset
from pydantic_core import SchemaValidator
from pydantic_evals.evaluators import (
    Evaluator,
    FunctionEvaluator,
    GEval,
    LLMJudge,
    StructuredJudge,
    llm_as_a_judge,
)

from oryxnb._core import redaction
from oryxnb._core.callables import signature_of
from oryxnb._core.errors import SetupError
from oryxnb._fingerprint import client_settings
from oryxnb._fingerprint.libraries import given_fields, is_default, is_library, package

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

# Every argument of an agent, model, tool or toolset is part of the key, but those that cannot change an answer
HARMLESS = frozenset(
    """name description deps_type defer_model_check max_concurrency limiter id durable ui_visibility
    history_digest_key require_parameter_descriptions""".split()  # noqa: SIM905
)
# and those that are read under another name, or through what the library makes of them.
READ_OTHERWISE = frozenset(
    """self model model_name provider settings model_settings instructions system_prompt retries tools toolsets
    capabilities takes_ctx function_schema schema_generator default_model fallback_models fallback_on""".split()  # noqa: SIM905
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
    redaction.learn(getattr(getattr(state.get("_provider"), "client", None), "api_key", None))
    return {"name": model.model_name, "base_url": model.base_url, "settings": model.settings, **own}


def _tool(tool: Tool[Any]) -> dict[str, Any]:
    # A schema made from a signature is covered by it, and its spelling can change with an upgrade.
    by_hand = any(each.kind is each.VAR_KEYWORD for each in signature_of(tool.function).parameters.values())
    names = ("name", "description", "function", "prepare", "strict", "max_retries")
    return {name: getattr(tool, name) for name in names} | {"schema": by_hand and tool.function_schema.json_schema}


@contextmanager
def _private_names() -> Iterator[None]:
    """A key that passed over a setting would serve stale outputs, so a name that has moved is an error."""
    try:
        yield
    except AttributeError as error:
        raise SetupError(
            f"oryxnb cannot read an agent's settings in pydantic-ai {version('pydantic-ai-slim')}: {error}. "
            "Upgrade oryxnb, or install an earlier release of pydantic-ai."
        ) from error


@_private_names()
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


def _arguments(value: Any) -> dict[str, Any]:
    """What an object keeps of its constructor's arguments, less those at their default."""
    kind = next(cls for cls in type(value).__mro__ if is_library(cls.__module__))
    state, found = vars(value), {}
    for name, default in arguments_of(kind).items():
        # The private name first: a model keeps the profile that it works out under the public one.
        kept = state.get(f"_{name}", state.get(name, default))
        if name not in HARMLESS | READ_OTHERWISE and kept is not None and not is_default(kept, default):
            found[name] = kept
    return found


@cache
def arguments_of(kind: type) -> dict[str, Any]:
    """Each argument of a class's constructor, with its default."""
    signature = signature_of(inspect.getattr_static(kind, "__init__"))
    return {name: parameter.default for name, parameter in signature.parameters.items()}


def _further_of_agent(agent: Agent[Any, Any]) -> dict[str, Any]:
    read = {f"_override_{name}" for name in (*_OVERRIDES, "name", "active")}
    overrides = {
        name.lstrip("_"): override.value
        for name, variable in vars(agent).items()
        if name.startswith("_override_") and name not in read and (override := variable.get())
    }
    searches = [each for each in agent._root_capability.capabilities if type(each).__name__ == "ToolSearch"]
    found = {
        "tool_search": [given for each in searches if (given := given_fields(each))],
        "dynamic_prompts": len(agent._system_prompt_dynamic_functions) or None,
    }
    return _set(overrides | found)


def _fallback_on(model: FallbackModel) -> list[Any]:
    """The library wraps exception types in a function of its own, which would be known by its name alone."""
    predicates = model._predicates
    found: list[Any] = [given_fields(predicates) | {"exception_handlers": None}]
    for handler in predicates.exception_handlers:
        wraps = inspect.isfunction(handler) and is_library(handler.__module__)
        found.append(inspect.getclosurevars(handler).nonlocals.get("exception_types", handler) if wraps else handler)
    return found


def _is_from_schema(tool: Tool[Any]) -> bool:
    """`Tool.from_schema` takes a schema that was written by hand, and validates nothing."""
    validator = tool.function_schema.validator
    return isinstance(validator, SchemaValidator) and validator.title == "any"


@_private_names()
def further_settings(value: Any) -> dict[str, Any]:
    """The settings that `parts` does not name, where they are not at their default."""
    if not isinstance(value, Agent | Model | Tool | FunctionToolset):
        return {}
    found = _arguments(value)
    if isinstance(value, Agent):
        found |= _further_of_agent(value)
    elif isinstance(value, FunctionModel) and value._profile == FunctionModel(print)._profile:  # type: ignore[arg-type]
        found.pop("profile", None)
    elif isinstance(value, FallbackModel) and _fallback_on(value) != _fallback_on(FallbackModel("test")):
        found["fallback_on"] = _fallback_on(value)
    elif isinstance(value, Tool) and _is_from_schema(value):
        found["schema"] = value.function_schema.json_schema
    named = parts(value) or {}
    return {name: setting for name, setting in found.items() if name not in named}


def client_of(value: Any) -> Any:
    """The client that sends a model's requests, or an SDK's client itself; else None."""
    if isinstance(value, Model):
        return getattr(vars(value).get("_provider"), "client", None)
    return (
        value if package(type(value).__module__) in client_settings.SDKS and hasattr(type(value), "base_url") else None
    )


def variables(value: Any) -> list[str]:
    """Where a judge's model is only a name, the environment says which server answers to it."""
    model = (value.model or llm_as_a_judge._default_model) if isinstance(value, JUDGES) else None
    return [f"{model.partition(':')[0].partition('-')[0].upper()}_BASE_URL"] if isinstance(model, str) else []
