from dataclasses import replace

import pytest

from data_pipelines import download, drawn
from data_pipelines.errors import UserError
from data_pipelines.settings import DataSettings
from diabolo_jax.commands import prepare


@pytest.fixture
def settings(tmp_path, monkeypatch):
    seeds = {"interactions": range(4), "plain": range(4, 7), "evaluation": range(7, 9)}
    monkeypatch.setattr(drawn, "SEEDS", seeds)
    return DataSettings("drawn", root=str(tmp_path / "data"), records=str(tmp_path / "records"))


def test_it_ends_with_a_summary_of_each_stream(settings, capsys):
    prepare.run(settings, download=False)
    summaries = capsys.readouterr().out.split("\n\n")
    for summary, photos in zip(summaries, (4, 3, 2), strict=True):
        assert f": {photos} photos" in summary and "by verb: stand=" in summary
        assert settings.records in summary


def test_it_downloads_first_and_builds_nothing_while_data_is_absent(
    settings, monkeypatch, tmp_path
):
    downloads = []
    monkeypatch.setattr(download, "download", downloads.append)
    vcoco = replace(settings, dataset="vcoco")
    for wanted in (False, True):
        with pytest.raises(UserError):
            prepare.run(vcoco, download=wanted)
    assert downloads == [vcoco]
    assert not (tmp_path / "records").exists()
