import json
from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.formats.instances import Instance, Interaction
from diabolo_jax.inference.result import Result
from diabolo_jax.visualization.label_studio import labelling_config, to_task
from tests.data_pipelines.own_labels import HEIGHT, WIDTH, content, read, settings_for, write

CLASSES = ("person", "dog", '<b>&"crème"', "knife")
INSTANCES = tuple(Instance((i + 0.25, 3, 40.5, 41 + i), c, 0.5) for i, c in enumerate(CLASSES))

doings = st.tuples(st.sampled_from([0, 1]), st.sampled_from(["cut", "hit <hard>", "sit on"]))
aims = st.tuples(st.sampled_from([(None,), (2,), (3,), (2, 3)]), st.sampled_from([None, 2, 3]))


@given(st.dictionaries(doings, aims))
def test_predictions_submitted_unchanged_give_the_same_labels_in_both_formats(
    tmp_path_factory, done
):
    folder = tmp_path_factory.mktemp("loop")
    interactions = tuple(
        Interaction(subject, verb, target, instrument, 0.5)
        for (subject, verb), (targets, instrument) in done.items()
        for target in targets
    )
    line = Result("my photos/é #1+&.jpg", WIDTH, HEIGHT, INSTANCES, interactions).to_json()
    direct = read(write(folder, [line]))
    task = to_task(line)
    (folder / "export.json").write_text(json.dumps([task | {"annotations": task["predictions"]}]))
    assert content(read(settings_for(folder / "export.json"))) == content(direct)

    # Label Studio drops a second relation between two boxes, and a label that the config lacks.
    results = task["predictions"][0]["result"]
    relations = [each for each in results if each["type"] == "relation"]
    assert len({(each["from_id"], each["to_id"]) for each in relations}) == len(relations)
    config = ElementTree.fromstring(labelling_config(direct.taxonomy))
    offered = {tag.get("name"): {child.get("value") for child in tag} for tag in config}
    for each in results:
        names = each["labels"] if each in relations else each["value"][each["type"]]
        assert set(names) <= offered[each.get("from_name")]


def test_a_box_is_in_percent_and_the_address_stays_below_the_root():
    result = Result("../my photos/a.jpg", 200, 50, (Instance((20, 10, 70, 50), "dog", 0.7),))
    task = to_task(result.to_json() | {"group": "clip"})
    assert task["data"] == {"image": "/data/local-files/?d=my%20photos/a.jpg", "group": "clip"}
    value = task["predictions"][0]["result"][0]["value"]
    assert [value[key] for key in ("x", "y", "width", "height")] == [10, 20, 25, 80]
