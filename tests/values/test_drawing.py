"""How a case is drawn, seen through the viewer."""

import base64

import pandas as pd
import pytest
from openai import OpenAI
from pydantic_evals import Case

import oryxnb as ev
from tests.support.provider import KEY
from tests.support.sweeps import HOSTILE
from tests.support.views import enter, page, press, text

ENCODED = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PNG = base64.b64decode(ENCODED)


def shown(*outputs, **columns):
    arms = list("abc")[: len(outputs)]
    cells = {name: pd.Series(values, dtype=object) for name, values in (columns | {"output": outputs}).items()}
    return ev.widget(ev.EvalResult(pd.DataFrame({"arm": arms, "case_name": "c"} | cells)).side_by_side(all=True))


def texts(widget, selector):
    return [" ".join(found.get_text(" ").split()) for found in page(widget).select(selector)]


def test_chat_messages_read_as_a_conversation_and_lose_nothing():
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Weather?"}], "name": "jo"},
        {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "lookup"}}]},
    ]
    turns = ["system Be brief.", "user Weather? name jo", "assistant tool_calls[0].function.name lookup"]
    assert texts(shown("x", input=[messages]), ".oryx-turn") == turns
    nested = shown("x", input_messages=[messages], input_tone=["dry"])
    assert texts(nested, ".oryx-turn") == turns
    assert "dry" in text(nested)
    assert texts(shown("x", input=[[{"role": "admin", "id": 1}]]), ".oryx-turn") == []


def test_the_middle_of_a_long_conversation_folds():
    widget = shown("x", input=[[{"role": "user", "content": f"turn {n}"} for n in range(40)]])
    assert "26 messages are folded" in text(widget)
    press(widget, "Show all")
    assert len(texts(widget, ".oryx-turn")) == 40


@pytest.mark.parametrize(
    "value",
    [
        PNG,
        {"photo": PNG},
        [
            {
                "role": "user",
                "content": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}],
            }
        ],
        [{"role": "user", "content": [{"type": "image", "source": {"type": "base64", "data": ENCODED}}]}],
    ],
    ids=["bytes", "field", "OpenAI", "Anthropic"],
)
def test_a_picture_is_drawn_from_its_bytes(value):
    assert [image["src"] for image in page(shown(value)).select("img")] == [f"data:image/png;base64,{ENCODED}"]


@pytest.mark.parametrize("value", ["http://images.invalid/x.png", "data:image/svg+xml;base64,PHN2Zy8+", b"<svg/>"])
def test_a_url_or_an_svg_stays_text(value):
    widget = shown(value)
    assert (page(widget).select("img, svg"), texts(widget, ".oryx-output")) == ([], [str(value)])


def test_rendered_markdown_is_off_at_first_and_has_no_html_link_or_image():
    widget = shown(f"**bold** [a](http://a.invalid) <http://b.invalid> [c]\n\n[c]: http://c.invalid\n\n{HOSTILE}")
    assert page(widget).select(".oryx-output strong") == []
    enter(widget, "Rendered", True)
    assert {tag.name for tag in page(widget).select(".oryx-prose *")} == {"p", "strong", "pre", "code"}
    assert "[a](http://a.invalid)" in text(widget)
    assert "<think>a</think>" in text(widget)


def test_outputs_that_look_alike_can_be_told_apart():
    assert texts(shown(1, "1"), ".oryx-output") == ["1 number", "1 text"]
    assert texts(shown("1", expected=[1]), ".oryx-output") == ["1 text"]
    assert texts(shown("", " \n", None), ".oryx-output") == ["empty text", "only white space", "None"]
    calls = [[{"name": "lookup", "args": {}, "result": 1}], None]
    assert texts(shown("x", "x", trace_tool_calls=calls), ".oryx-section")[1] == "Tool calls No tool was called."
    from_csv, by_hand = texts(shown("x", "x", trace_tool_calls=["[{'name': 'lookup'}]", ["search"]]), ".oryx-section")
    assert "lookup" in from_csv
    assert "search" in by_hand


def test_a_field_that_is_none_is_not_a_missing_field():
    def answer(n, kind):
        return {"id": 1} | {"full": {"due": 5}, "none": {"due": None}, "absent": {}}[kind]

    result = ev.sweep(answer, cases=[{"n": 1}], kind=["full", "none", "absent"], confirm=False)
    assert texts(ev.widget(result.side_by_side()), ".oryx-output") == [
        "id 1 due changed 5",
        "id 1 due changed None",
        "id 1 due missing",
    ]


def test_transcripts_are_read_when_opened_and_marked_where_they_first_differ(provider):
    client = OpenAI(base_url=provider.url, api_key=KEY)
    provider.answer = lambda request: (
        {"name": "lookup", "arguments": {"city": "Oslo"}} if len(request["messages"]) == 1 else "Done."
    )

    def agent(question, weather):
        messages = [{"role": "user", "content": question}]
        asked = client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message
        messages += [asked.model_dump(exclude_none=True), {"role": "tool", "tool_call_id": "call", "content": weather}]
        return client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content

    weather = ev.named(wet="It will sleet all day", dry="It will shine all day")
    result = ev.sweep(agent, cases=[Case(inputs="Weather?")], weather=weather, confirm=False)
    viewer = result.side_by_side(all=True)
    widget = ev.widget(viewer)
    assert "gpt-4o-mini" not in text(widget)
    press(widget, "Transcript, 2 steps")
    assert texts(widget, "[data-arm='1'] .oryx-turn") == [
        "user Weather?",
        "assistant calls lookup.city Oslo",
        "result of lookup first differs from wet here It will shine all day",
        "assistant Done.",
    ]
    assert texts(widget, ".oryx-turn-fork ins") == ["shine"]
    assert "gpt-4o-mini, 1,000 tokens in, 500 tokens out" in text(widget)
    assert viewer.select(search="gpt-4o-mini").cases == []
    assert viewer.select(transcripts=True).cases == result.df["case_name"].tolist()[:1]


def test_a_printed_transcript_has_each_message_once(provider):
    client = OpenAI(base_url=provider.url, api_key=KEY)
    provider.answer = lambda request: f"Reply {len(request['messages'])}."

    def chat(opening):
        messages = [{"role": "user", "content": opening}]
        for turn in range(6):
            reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content
            messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": f"Turn {turn}."}]

    printed = str(ev.sweep(chat, cases=[Case(name="a", inputs="Hello.")], confirm=False).transcript("a"))
    assert [printed.count(words) for words in ("Hello.", "Reply 1.", "Turn 0.", "Reply 11.")] == [1] * 4
