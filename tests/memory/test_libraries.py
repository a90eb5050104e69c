"""Libraries that are written for LangGraph's stores run on ours unchanged."""

import pytest

from checkpointd.langgraph import RemoteStore
from tests.memory.model import embed
from tests.support.newer import needs_newer

pytestmark = needs_newer


async def test_langmems_tools_save_change_find_and_delete_memories(address, root):
    from langmem import create_manage_memory_tool, create_search_memory_tool

    with RemoteStore(address, index={"dims": 8, "embed": embed, "fields": ["content"]}) as store:
        manage, search = create_manage_memory_tool(root, store=store), create_search_memory_tool(root, store=store)
        key = manage.invoke({"content": "likes tea"}).split()[-1]
        await manage.ainvoke({"content": "wants a window seat"})
        manage.invoke({"content": "likes green tea", "action": "update", "id": key})
        found = await search.ainvoke({"query": "likes green tea", "limit": 1})
        assert "green tea" in found and "window" not in found
        manage.invoke({"action": "delete", "id": key})
        assert [item.value for item in store.search(root)] == [{"content": "wants a window seat"}]


def test_the_store_backend_of_deepagents_keeps_more_files_than_a_page_has(store, root):
    from deepagents.backends import StoreBackend

    backend = StoreBackend(store=store, namespace=lambda _: root)
    for number in range(120):
        assert not backend.write(f"/notes/{number}.md", f"note {number}").error
    assert not backend.edit("/notes/7.md", "note", "edited").error
    assert len({entry["path"] for entry in backend.ls("/notes/").entries}) == 120
    assert [match["path"] for match in backend.grep("edited").matches] == ["/notes/7.md"]


@pytest.mark.full
def test_with_a_real_model_the_ranking_is_that_of_a_brute_force_cosine(address, root):
    import itertools

    import numpy
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from langgraph.store.base import PutOp
    from tokenizers import Tokenizer

    name = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.no_padding()
    model = onnxruntime.InferenceSession(hf_hub_download(name, "onnx/model.onnx"))

    def embed_one(text):
        ids = numpy.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        return model.run(None, inputs)[0][0].mean(axis=0)

    verbs = ["loves", "is allergic to", "never orders", "asked about the price of", "wants to learn about"]
    things = ["peanuts", "green tea", "night trains", "jazz records", "sailing", "chess", "shellfish", "old maps"]
    texts = [" ".join(words) for words in itertools.product(["Ada", "Her son", "The customer"], verbs, things)]
    vectors = numpy.array(list(map(embed_one, texts)), float)
    index = {"dims": 384, "embed": lambda some: list(map(embed_one, some)), "fields": ["text"]}
    with RemoteStore(address, index=index) as store:
        store.batch([PutOp((*root, str(at % 7)), str(at), {"text": text}) for at, text in enumerate(texts)])
        for query in ("food that could harm her", "music", "how does he like to travel?"):
            direction = embed_one(query).astype(float)
            cosines = vectors @ direction / numpy.linalg.norm(vectors, axis=1) / numpy.linalg.norm(direction)
            found = store.search(root, query=query, limit=len(texts))
            assert [int(item.key) for item in found] == list(numpy.argsort(-cosines))
            assert [item.score for item in found] == pytest.approx(sorted(cosines, reverse=True), abs=1e-6)
        assert "allergic" in store.search(root, query="food allergies")[0].value["text"]
