"""Transcribes WAV files with Vosk, and prints a JSON line for each. This process is measured."""

import argparse
import json
import wave
from pathlib import Path

import vosk


def transcribe(recognizer: vosk.KaldiRecognizer, audio: wave.Wave_read) -> str:
    results = []
    while chunk := audio.readframes(audio.getframerate() // 5):  # Vosk's own step of 0.2 s.
        if recognizer.AcceptWaveform(chunk):
            results.append(recognizer.Result())
    results.append(recognizer.FinalResult())
    return " ".join(word for result in results for word in json.loads(result)["text"].split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--phrases", type=Path, help="a file with one phrase a line")
    parser.add_argument("--reuse", action="store_true", help="keep a recognizer for the next file")
    parser.add_argument("files", nargs="+")
    arguments = parser.parse_args()

    vosk.SetLogLevel(-1)
    model = vosk.Model(arguments.model)
    grammar = [json.dumps(arguments.phrases.read_text().splitlines())] if arguments.phrases else []
    recognizers: dict[int, vosk.KaldiRecognizer] = {}
    for file in arguments.files:
        with wave.open(file) as audio:
            rate = audio.getframerate()
            if rate not in recognizers:
                recognizers[rate] = vosk.KaldiRecognizer(model, rate, *grammar)
                recognizers[rate].SetWords(True)
            print(json.dumps({"file": file, "text": transcribe(recognizers[rate], audio)}))
        if not arguments.reuse:
            recognizers.clear()


if __name__ == "__main__":
    main()
