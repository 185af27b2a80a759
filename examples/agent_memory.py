"""An agent's memory: remember, try a change of plan on a fork, and merge it."""

import tempfile

import ramet


class WordCounts:
    """Stands in for an embedding model."""

    words = ("tea", "coffee", "train", "flight")
    dims = len(words)

    def embed_texts(self, texts):
        return [[text.lower().count(word) for word in self.words] for text in texts]


with (
    tempfile.TemporaryDirectory() as folder,
    ramet.Context.create(folder, embedding_provider=WordCounts()) as memory,
):
    memory.add("user", "I drink tea, never coffee. Green tea.", metadata={"topic": "food"})
    memory.add("assistant", "Take the 9:00 flight", external_id="plan", session_id="trip")
    before = memory.snapshot("before-the-strike")

    # The fork copies nothing, and what it writes stays out of the main line.
    trial = memory.fork("go-by-train")
    trial.upsert("assistant", "Take the night train", external_id="plan", session_id="trip")
    memory.add("user", "The airport is on strike", session_id="trip")
    assert memory.get(external_id="plan")["text"] == "Take the 9:00 flight"
    assert trial.retrieve(text="strike") == []

    memory.merge(trial)
    trial.close()
    trip = [record["text"] for record in memory.list(filters={"session_id": "trip"})]
    assert trip == ["The airport is on strike", "Take the night train"]
    assert memory.search("which train?", limit=1)[0]["external_id"] == "plan"
    print("After the merge:", trip)

    memory.checkout(before)
    assert memory.get(external_id="plan")["text"] == "Take the 9:00 flight"
    print("At the snapshot:", memory.get(external_id="plan")["text"])
