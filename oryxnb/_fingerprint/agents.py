"""Reads pydantic-ai's agents, models and tools, and pydantic-evals' judges. Only this module reads private names."""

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
from pydantic_evals.evaluators import Evaluator, FunctionEvaluator, GEval, LLMJudge, StructuredJudge, llm_as_a_judge

from oryxnb._core import redaction
from oryxnb._core.callables import signature_of
from oryxnb._core.errors import SetupError
from oryxnb._fingerprint import client_settings
from oryxnb._fingerprint.libraries import is_default, is_library, non_default_fields, package

JUDGES = (LLMJudge, GEval, StructuredJudge)

# Capabilities that every agent has, or that only observe it.
_BUILT_IN = ("ToolSearch", "PendingMessageDrainCapability", "Instrumentation")
_OVERRIDES = ("model", "deps", "instructions", "model_settings", "tools", "toolsets")
_MODEL_PARTS = ("function", "stream_function", "custom_output_text", "custom_output_args", "seed", "models", "wrapped")

# Every argument of an agent, model, tool or toolset is part of the key, except these, which cannot change an answer.
HARMLESS = frozenset(
    """name description deps_type defer_model_check max_concurrency limiter id durable ui_visibility
    history_digest_key require_parameter_descriptions""".split()  # noqa: SIM905
)
# Arguments that are read under another name, or through what the library builds from them.
READ_INDIRECTLY = frozenset(
    """self model model_name provider settings model_settings instructions system_prompt retries tools toolsets
    capabilities takes_ctx function_schema schema_generator default_model fallback_models fallback_on""".split()  # noqa: SIM905
)


def _drop_unset(values: dict[str, Any]) -> dict[str, Any]:
    """Drop the unset parts, so that reading one more part in a later release changes no existing key."""
    empty = (list, tuple, dict)
    return {k: v for k, v in values.items() if v is not None and v is not False and not (type(v) in empty and not v)}


def _agent_parts(agent: Agent[Any, Any]) -> dict[str, Any]:
    capabilities = agent._root_capability.capabilities
    overrides = {name: override.value for name in _OVERRIDES if (override := getattr(agent, f"_override_{name}").get())}
    return {
        "model": agent.model,
        "settings": agent.model_settings,
        "instructions": [entry.instruction for entry in agent._instructions],
        "system_prompt": [*agent._system_prompts, *(runner.function for runner in agent._system_prompt_functions)],
        "output_type": agent.output_type,
        "output_validators": [validator.function for validator in agent._output_validators],
        "tools": list(agent._function_toolset.tools.values()),
        "toolsets": [*agent._user_toolsets, *agent._dynamic_toolsets],
        "capabilities": [capability for capability in capabilities if type(capability).__name__ not in _BUILT_IN],
        "retries": None if (limits := (agent._max_tool_retries, agent._max_output_retries)) == (1, 1) else limits,
        "override": overrides,
    }


def _model_parts(model: Model) -> dict[str, Any]:
    state = vars(model)
    attributes = {name: state[name] for name in _MODEL_PARTS if name in state}
    if "wrapped" in attributes or "models" in attributes:
        return attributes
    redaction.learn(getattr(getattr(state.get("_provider"), "client", None), "api_key", None))
    return {"name": model.model_name, "base_url": model.base_url, "settings": model.settings, **attributes}


def _tool_parts(tool: Tool[Any]) -> dict[str, Any]:
    # A schema built from a signature is covered by the signature, and its form can change with an upgrade.
    parameters = signature_of(tool.function).parameters.values()
    takes_kwargs = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    names = ("name", "description", "function", "prepare", "strict", "max_retries")
    return {name: getattr(tool, name) for name in names} | {"schema": takes_kwargs and tool.function_schema.json_schema}


@contextmanager
def _reading_private_names() -> Iterator[None]:
    """Raise `SetupError` if a private name has moved, since a key that missed a setting would serve stale outputs."""
    try:
        yield
    except AttributeError as error:
        raise SetupError(
            f"oryxnb cannot read an agent's settings in pydantic-ai {version('pydantic-ai-slim')}: {error}. "
            "Upgrade oryxnb, or install an earlier release of pydantic-ai."
        ) from error


@_reading_private_names()
def parts(value: Any) -> dict[str, Any] | None:
    """Return what can change the answers of an agent, model, tool or evaluator. Return None for any other object."""
    if isinstance(value, Agent):
        return _drop_unset(_agent_parts(value))
    if isinstance(value, Model):
        return _drop_unset(_model_parts(value))
    if isinstance(value, Tool):
        return _drop_unset(_tool_parts(value))
    if isinstance(value, FunctionToolset):
        return _drop_unset({"tools": list(value.tools.values()), "instructions": value._instructions})
    if isinstance(value, FunctionEvaluator):
        return _drop_unset({"function": value.function, "version": value.version})
    if isinstance(value, Evaluator):
        fields = {name: item for name, item in non_default_fields(value).items() if name != "evaluation_name"}
        if isinstance(value, JUDGES):
            fields["model"] = value.model or llm_as_a_judge._default_model
        return fields
    return None


def _non_default_arguments(value: Any) -> dict[str, Any]:
    """Return the constructor arguments that an object has stored, except those at their default."""
    kind = next(cls for cls in type(value).__mro__ if is_library(cls.__module__))
    state, arguments = vars(value), {}
    for name, default in arguments_of(kind).items():
        # The private name comes first, since a model stores its computed profile under the public name.
        argument = state.get(f"_{name}", state.get(name, default))
        if name not in HARMLESS | READ_INDIRECTLY and argument is not None and not is_default(argument, default):
            arguments[name] = argument
    return arguments


@cache
def arguments_of(kind: type) -> dict[str, Any]:
    """Return each argument of a class's constructor, with its default."""
    signature = signature_of(inspect.getattr_static(kind, "__init__"))
    return {name: parameter.default for name, parameter in signature.parameters.items()}


def _extra_agent_settings(agent: Agent[Any, Any]) -> dict[str, Any]:
    already_read = {f"_override_{name}" for name in (*_OVERRIDES, "name", "active")}
    overrides = {
        name.lstrip("_"): override.value
        for name, variable in vars(agent).items()
        if name.startswith("_override_") and name not in already_read and (override := variable.get())
    }
    searches = [item for item in agent._root_capability.capabilities if type(item).__name__ == "ToolSearch"]
    settings = {
        "tool_search": [fields for search in searches if (fields := non_default_fields(search))],
        "dynamic_prompts": len(agent._system_prompt_dynamic_functions) or None,
    }
    return _drop_unset(overrides | settings)


def _fallback_on(model: FallbackModel) -> list[Any]:
    """Return the fallback conditions. The library's wrapper of exception types would be digested by name alone."""
    predicates = model._predicates
    conditions: list[Any] = [non_default_fields(predicates) | {"exception_handlers": None}]
    for handler in predicates.exception_handlers:
        is_wrapper = inspect.isfunction(handler) and is_library(handler.__module__)
        conditions.append(
            inspect.getclosurevars(handler).nonlocals.get("exception_types", handler) if is_wrapper else handler
        )
    return conditions


def _is_from_schema(tool: Tool[Any]) -> bool:
    """Whether a tool was built by `Tool.from_schema`, which takes a hand-written schema and validates nothing."""
    validator = tool.function_schema.validator
    return isinstance(validator, SchemaValidator) and validator.title == "any"


@_reading_private_names()
def extra_settings(value: Any) -> dict[str, Any]:
    """Return the non-default settings that `parts` does not include."""
    if not isinstance(value, Agent | Model | Tool | FunctionToolset):
        return {}
    settings = _non_default_arguments(value)
    if isinstance(value, Agent):
        settings |= _extra_agent_settings(value)
    elif isinstance(value, FunctionModel) and value._profile == FunctionModel(print)._profile:  # type: ignore[arg-type]
        settings.pop("profile", None)
    elif isinstance(value, FallbackModel) and _fallback_on(value) != _fallback_on(FallbackModel("test")):
        settings["fallback_on"] = _fallback_on(value)
    elif isinstance(value, Tool) and _is_from_schema(value):
        settings["schema"] = value.function_schema.json_schema
    included = parts(value) or {}
    return {name: setting for name, setting in settings.items() if name not in included}


def client_of(value: Any) -> Any:
    """Return the client that sends a model's requests, or the value itself if it is an SDK's client, or else None."""
    if isinstance(value, Model):
        return getattr(vars(value).get("_provider"), "client", None)
    is_sdk_client = package(type(value).__module__) in client_settings.SDKS and hasattr(type(value), "base_url")
    return value if is_sdk_client else None


def variables(value: Any) -> list[str]:
    """Return the environment variable that selects the server, for a judge whose model is only a name."""
    model = (value.model or llm_as_a_judge._default_model) if isinstance(value, JUDGES) else None
    return [f"{model.partition(':')[0].partition('-')[0].upper()}_BASE_URL"] if isinstance(model, str) else []
