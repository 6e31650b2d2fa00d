"""Predictions as Label Studio's tasks, with pre-annotations for a person to correct."""

from statistics import fmean

from ced.data.invisible import visible_with_offsets
from ced.files import Json

# The names of the <Labels> and <Text> tags in Label Studio's template for named entities.
_TAGS = {"from_name": "label", "to_name": "text", "type": "labels"}


def task_of_document(document: Json, model_name: str) -> Json:
    """Turn one of `ced predict`'s documents into a task."""
    result = [
        {
            "id": f"ced-{number}",
            **_TAGS,
            "score": event["score"],
            "value": {
                "start": event["start"],
                "end": event["end"],
                "text": event["trigger"],
                "labels": [event["type"]],
            },
        }
        for number, event in enumerate(document["events"])
    ]
    score = round(fmean([event["score"] for event in document["events"]] or [0]), 4)
    data = {key: value for key, value in document.items() if key != "events"}
    return {"data": data, "predictions": [{"model_version": model_name, "score": score, "result": result}]}


def task_of_suggestion(sentence: Json, model_name: str) -> Json:
    """Turn one of `ced suggest`'s sentences, whose offsets count words, into a task."""
    text, stretches, end = sentence["text"], [], 0
    shown, offsets = visible_with_offsets(text)
    for word in sentence["tokens"]:
        start = shown.index(word, end)
        end = start + len(word)
        stretches.append((offsets[start], offsets[end - 1] + 1))

    def event(mention: Json) -> Json:
        start, end = stretches[mention["trigger"]["start"]][0], stretches[mention["trigger"]["end"] - 1][1]
        place = {"start": start, "end": end, "trigger": text[start:end]}
        return place | {"type": mention["event_type"], "score": mention["score"]}

    doubts = ", ".join("{trigger} ({type}?)".format(**event(mention)) for mention in sentence["in_doubt"])
    events = list(map(event, sentence["event_mentions"]))
    return task_of_document(
        {"document": sentence["doc_id"], "text": text, "in_doubt": doubts, "events": events}, model_name
    )
