"""A model's work counts once, whether it is seen as a request, as a span, or as both."""

import pytest
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai.models.instrumented import InstrumentationSettings

import oryxnb as ev
from tests.support.provider import PRICE, asker
from tests.support.sweeps import numbers

USAGE = {"gen_ai.request.model": "gpt-4o-mini", "gen_ai.usage.input_tokens": 7, "operation.cost": 0.5}


def in_the_current_span(tracer, ask):
    with tracer.start_as_current_span("chat", attributes=USAGE):
        ask()


def in_two_libraries_spans(tracer, ask):
    with tracer.start_as_current_span("chat", attributes=USAGE):
        in_the_current_span(tracer, ask)


def in_a_span_that_is_not_current(tracer, ask):
    span = tracer.start_span("chat", attributes=USAGE)
    ask()
    span.end()


def before_a_span(tracer, ask):
    ask()
    tracer.start_span("chat", attributes=USAGE).end()


def during_another_span(tracer, ask):
    other = tracer.start_span("chat", attributes=USAGE)
    in_the_current_span(tracer, ask)
    other.end()


@pytest.mark.parametrize(
    ("send", "requests", "cost"),
    [
        (in_the_current_span, 1, PRICE),
        (in_two_libraries_spans, 1, PRICE),
        (in_a_span_that_is_not_current, 1, PRICE),
        (before_a_span, 2, PRICE + 0.5),
        (during_another_span, 2, PRICE + 0.5),
    ],
)
def test_a_span_counts_only_if_it_is_not_that_of_a_request(provider, send, requests, cost):
    ask = asker(provider.url)

    def target(n):
        send(InstrumentationSettings(tracer_provider=TracerProvider()).tracer, lambda: ask(n))

    result = ev.sweep(target, cases=numbers(1), confirm=False)
    assert (result.df["requests"][0], result.spent) == (requests, pytest.approx(cost))
