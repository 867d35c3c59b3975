import numpy as np
import pytest
import soundfile
import torch
import transformers as hf
from scipy import signal

import neurosem as ns
from tests.arrays import pearson

BRAHMS = "music/brahms_hungarian-dance-5"


def frames(source, path):
    return ns.load_embedding(source).frames(path)


def test_spectral_flux_is_the_norm_between_adjacent_normalised_spectra(shared):
    path = shared / "music/tchaikovsky_sugar-plum-fairy.ogg"
    samples, rate = soundfile.read(path)
    flux, step = frames("sound:flux", path)
    hop = round(step * rate)
    spectra = signal.spectrogram(
        np.pad(samples, (hop // 2, 0)),
        rate,
        "hamming",
        2 * hop,
        hop,
        detrend=False,
        mode="magnitude",
    )[2]
    expected = np.linalg.norm(np.diff(spectra / spectra.sum(axis=0), axis=1), axis=0)
    assert step == pytest.approx(0.025, abs=1e-4)
    np.testing.assert_allclose(flux[1:4500, 0], expected[:4499], atol=1e-4)


@pytest.mark.parametrize("ending", ["wav", "flac", "ogg", "mp3"])
def test_the_envelope_and_mel_bands_of_a_tone_in_every_format(tmp_path, ending):
    time = np.arange(2 * 44_100) / 44_100
    tone = 0.5 * np.sin(2 * np.pi * 1000 * time) * (time >= 1)
    soundfile.write(path := tmp_path / f"tone.{ending}", np.c_[tone, tone], 44_100)
    (envelope, step), (mel, _) = frames("sound:envelope", path), frames("sound:mel", path)
    assert (step, len(envelope)) == (0.01, 200)
    np.testing.assert_allclose(
        envelope[np.r_[:98, 102:198], 0], np.repeat([0, 0.5**1.5], [98, 96]), atol=0.02
    )
    assert mel[150].argmax() == round(1000 / (2595 * np.log10(1 + 8000 / 700)) * 41) - 1
    assert not mel[:80].any()


def test_the_mel_spectrogram_equals_that_of_transformers(rng, tmp_path):
    samples = rng.normal(0, 0.1, 16_000)
    soundfile.write(tmp_path / "noise.wav", samples, 16_000, "FLOAT")
    tools = hf.audio_utils
    bank = tools.mel_filter_bank(201, 40, 0, 8000, 16_000)
    theirs = tools.spectrogram(
        np.pad(samples, 120),
        tools.window_function(400),
        400,
        160,
        power=2,
        center=False,
        mel_filters=bank,
        log_mel="dB",
    )
    np.testing.assert_allclose(
        frames("sound:mel", tmp_path / "noise.wav")[0] - 40, theirs.T, atol=1e-2
    )


def test_stereo_at_twice_the_rate_has_the_same_envelope(shared):
    low, high = (
        frames("sound:envelope", shared / (BRAHMS + ending))[0][:4500]
        for ending in (".ogg", ".hq.ogg")
    )
    assert pearson(low, high) > 0.99


@pytest.mark.parametrize("name", ["openai/whisper-tiny", "facebook/wav2vec2-base-960h"])
def test_speech_layers_equal_the_library_and_do_not_hear_ahead(shared, tmp_path, name):
    samples = signal.resample_poly(
        soundfile.read(shared / f"{BRAHMS}.ogg", dtype="float32")[0][:66_150], 320, 441
    )
    soundfile.write(tmp_path / "a.wav", samples, 16_000, "FLOAT")
    found, step = frames(f"speech:{name},layer=2,context=2", tmp_path / "a.wav")
    assert (len(found), step) == (150, 0.02)
    extractor, model = (
        hf.AutoFeatureExtractor.from_pretrained(name),
        hf.AutoModel.from_pretrained(name),
    )
    heard = extractor(samples[:32_000], sampling_rate=16_000, return_tensors="pt")[
        extractor.model_input_names[0]
    ]
    with torch.no_grad():
        states = (model.encoder if "whisper" in name else model)(
            heard, output_hidden_states=True
        ).hidden_states[2]
    np.testing.assert_allclose(found[50:99], states[0, 50:99], atol=2e-3)


def test_a_damaged_sound_is_named(tmp_path):
    (tmp_path / "a.wav").write_text("not a sound")
    with pytest.raises(ns.InputError, match=r"a\.wav cannot be read as a WAV"):
        frames("sound:flux", tmp_path / "a.wav")
