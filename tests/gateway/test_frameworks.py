"""Real apps, broken from outside their own code. The next run must show it, and pay only for what changed."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import openai

import oryxnb as ev
from tests.support.provider import KEY

CASES = [{"name": name, "question": name} for name in ("lamp", "sofa")]


def swept(target, **options):
    return ev.Sweep(target, cases=ev.load_cases(CASES, inputs="question"), **options)


def test_documents_that_are_ingested_again_into_chroma_are_noticed(provider):
    from langchain_chroma import Chroma
    from langchain_core.documents import Document
    from langchain_core.embeddings import Embeddings
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.runnables import RunnablePassthrough
    from langchain_openai import ChatOpenAI

    class ByFirstWord(Embeddings):
        def embed_query(self, text):
            return [float(text.startswith("lamp")), float(text.startswith("sofa"))]

        def embed_documents(self, texts):
            return list(map(self.embed_query, texts))

    store = Chroma("docs", ByFirstWord(), persist_directory="index")
    store.add_documents([Document("lamp: 10 euros", id="a"), Document("sofa: 90 euros", id="b")])
    model = ChatOpenAI(model="gpt-4o-mini", base_url=provider.url, api_key=KEY)
    found = store.as_retriever(search_kwargs={"k": 1}) | (lambda documents: documents[0].page_content)
    chain = {"context": found, "question": RunnablePassthrough()} | ChatPromptTemplate(["{context}"]) | model

    def answer(question):
        return chain.invoke(question)  # A message, with an id that is new each time.

    swept(answer).run(confirm=False)
    assert (swept(answer).plan().to_check, swept(answer).run(verify=True).new_calls) == (2, 0)
    store.add_documents([Document("lamp: 12 euros", id="a")])
    result = swept(answer).run(confirm=False)
    assert (result.df["output_content"].tolist(), len(provider.requests)) == (["lamp: 12 euros", "sofa: 90 euros"], 3)


def test_a_watched_chroma_folder_that_the_target_opens_finishes_and_is_not_paid_for_again(provider):
    Path("app.py").write_text(
        dedent(f"""
        import sys, chromadb, openai
        client = openai.OpenAI(base_url={provider.url!r}, api_key={KEY!r})
        def documents(): return chromadb.PersistentClient("index").get_or_create_collection("docs")
        def answer(n):
            found = documents().query(query_embeddings=[[1, 0]], n_results=1)["documents"][0][0]
            return client.responses.create(model="gpt-4o", input=f"{{n}} {{found}}").output_text
        if sys.argv[1:]:
            documents().upsert(ids=["a"], embeddings=[[1, 0]], documents=sys.argv[1:])
        else:
            import oryxnb as ev
            result = ev.sweep(answer, cases=list("abcd"), watch="index", concurrency=1, confirm=False)
            print(result.complete, result.df["output"][0])
        """)
    )

    def process(*arguments):
        done = subprocess.run([sys.executable, "app.py", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip(), len(provider.requests)

    process("old")
    assert [process(), process()] == [("True a old", 4)] * 2
    process("new")
    assert process() == ("True a new", 8)


def test_an_agents_sdk_tools_body_and_its_model_are_noticed(provider):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool

    def answering(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else {"name": "price", "arguments": {"item": last["content"]}}

    provider.answer = answering
    client = openai.AsyncOpenAI(base_url=provider.url, api_key=KEY)

    def run(euros, model="gpt-4o-mini"):
        @function_tool
        def price(item: str) -> str:
            return f"{item}: {euros}"

        agent = Agent(name="shop", tools=[price], model=OpenAIChatCompletionsModel(model, client))

        async def answer(question):
            return (await Runner.run(agent, question)).final_output

        provider.requests.clear()
        return swept(answer).run(confirm=False).df["output"][0], [request["model"] for request in provider.requests]

    assert run(10) == ("lamp: 10", ["gpt-4o-mini"] * 4)
    assert run(10) == ("lamp: 10", [])
    assert run(12) == ("lamp: 12", ["gpt-4o-mini"] * 2)
    assert run(12, "gpt-4o") == ("lamp: 12", ["gpt-4o"] * 4)


def dspy_sweep(provider, instructions, *, cache=False, repeats=1, **settings):
    import dspy

    provider.answer = lambda request: f"<answer>{'kindly' in str(request)}</answer>"
    model = dspy.LM("openai/gpt-4o-mini", "chat", api_base=provider.url, api_key=KEY, cache=cache, **settings)
    program = dspy.Predict(dspy.Signature("question -> answer", instructions))
    program.set_lm(model)
    provider.requests.clear()
    return swept(lambda question: program(question=question).answer, repeats=repeats, concurrency=1)


def test_a_new_dspy_program_is_not_given_the_old_ones_outputs(provider):
    def run(instructions):
        result = dspy_sweep(provider, instructions, engine="litellm").run(confirm=False)
        return result.df["output"][0], len(provider.requests)

    assert [run("Answer."), run("Answer."), run("Answer kindly.")] == [("False", 2), ("False", 0), ("True", 2)]


def test_dspys_own_client_is_never_checked_and_the_bill_names_the_fix(provider):
    assert 'engine="litellm"' in str(dspy_sweep(provider, "Answer.").plan())
    assert dspy_sweep(provider, "Answer.").run(confirm=False).spent is None
    sweep = dspy_sweep(provider, "Answer kindly.")
    assert (sweep.plan().new_calls, sweep.verify().checked, provider.requests) == (2, 0, [])
    assert 'engine="litellm"' in str(sweep.plan())
    assert sweep.run(confirm=False).df["output"].tolist() == ["True"] * 2


def test_calls_that_dspys_cache_answered_have_no_time(provider):
    result = dspy_sweep(provider, f"Answer {provider.url}.", cache=True, repeats=2, engine="litellm").run(confirm=False)
    assert (len(provider.requests), result.df["task_duration_s"].isna().tolist()) == (2, [False, True] * 2)
    assert "A cache in a library may have served" in str(result)


def test_an_autoevals_judges_model_is_noticed(provider):
    from autoevals import Factuality

    def grade(request):
        return {
            "name": "select_choice",
            "arguments": {"choice": "C" if request["model"] == "gpt-4o" else "D", "reasons": ""},
        }

    provider.answer = grade

    def run(model):
        scorer = Factuality(model=model, client=openai.OpenAI(base_url=provider.url, api_key=KEY))

        def factual(ctx):
            return scorer(output=ctx.output, expected="lamp", input=ctx.inputs).score

        return swept(str, evaluators=[factual]).run(confirm=False).df["factual"][0], len(provider.requests)

    assert [run("gpt-4o"), run("gpt-4o"), run("gpt-4o-mini"), run("gpt-4o")] == [(1, 2), (1, 2), (0, 4), (1, 4)]
