import huggingface_hub.constants
import pytest

from estkit import UsageError
from estkit.pretrained import hub
from tests.pretrained import tiny


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "roberta"}, "the architecture 'roberta'"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"num_hidden_layers": 2}, r"has no encoder\.layer\.1"),
        ({"vocab_size": 10}, "its encoder only 10"),
    ],
)
def test_an_encoder_that_cannot_be_used_is_refused_by_name(changes, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        hub.read(str(tiny.write(tmp_path / "tiny", **changes)))


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_a_file_that_is_cut_short_or_absent_is_named(name, tmp_path):
    path = tiny.write(tmp_path / "tiny") / name
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UsageError, match=f"{name} is damaged"):
        hub.read(str(path.parent))
    path.unlink()
    with pytest.raises(UsageError, match=f"has no {name}"):
        hub.read(str(path.parent))


def test_no_network_and_a_wrong_path(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UsageError, match=r"cannot be downloaded.*Check the name and the network"):
        hub.read("nobody/no-such-encoder")
    with pytest.raises(UsageError, match="neither a folder nor a Hugging Face name"):
        hub.read(str(tmp_path / "absent"))


@pytest.mark.parametrize(("setting", "is_off"), [("", True), ("0", False)])
def test_a_download_has_no_telemetry_unless_the_user_has_chosen(
    monkeypatch, tmp_path, setting, is_off
):
    def download(*args, **kwargs):
        seen.append(huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY)
        return folder

    folder, seen = tiny.write(tmp_path / "tiny"), []
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", setting)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    hub.read("somebody/encoder")
    assert seen == [is_off, is_off]
    assert not huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
