"""Run a round's work in turn with OpenSSL and Flower, for docs/performance.md."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import HEADING, output, row

# OpenSSL's switches that hide AVX-512, then VAES, and then AVX2 as well, to match `--isa`.
OPENSSL_MASKS = {"avx2vaes": ":~0x80010000", "avx2": ":~0x20080010000", "ssse3": ":~0x20080010020"}
OPENSSL_CIPHERS = {"aes": "aes-256-ctr", "chacha20": "chacha20"}


@dataclass(frozen=True)
class Scale:
    turns: int
    seeds: int
    devices: int
    values: int
    side: int


FULL = Scale(turns=9, seeds=1000, devices=100, values=1_000_000, side=4096)
QUICK = Scale(turns=1, seeds=50, devices=5, values=100_000, side=200)


def openssl_gb_per_s(isa: str, cipher: str) -> float:
    mask = {"OPENSSL_ia32cap": OPENSSL_MASKS[isa]} if isa in OPENSSL_MASKS else {}
    speed = ["openssl", "speed", "-mr", "-elapsed", "-seconds=1", "-bytes=16384"]
    speed.append(f"-evp={OPENSSL_CIPHERS[cipher]}")
    result = next(line for line in output(speed, **mask).splitlines() if line.startswith("+F:"))
    return float(result.rsplit(":", 1)[1]) / 1e9


@dataclass(frozen=True)
class Comparison:
    binary: Path
    scale: Scale

    def command(self, *arguments: object) -> list[str]:
        return [str(argument) for argument in (self.binary, "bench", *arguments, "--json")]

    def mask_sum(self, *options: object) -> list[str]:
        size = ("--devices", self.scale.seeds, "--values", 1 << 20)
        return self.command("mask-sum", *size, "--backend", "cpu", *options)

    def rate(self, *options: object) -> float:
        return float(json.loads(output(self.mask_sum(*options)))["gb_per_s"])

    def rate_of_two_processes(self) -> float:
        """What the machine gives two cores that share no work: the ceiling for two threads."""
        command = self.mask_sum("--threads", 1)
        both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
        return sum(float(json.loads(one.communicate()[0])["gb_per_s"]) for one in both)

    def round(self, *options: object) -> Any:
        size = ("--devices", self.scale.devices, "--values", self.scale.values)
        return json.loads(output(self.command("round", *size, "--backend", "cpu", *options)))

    def flower(self) -> Any:
        script = Path(__file__).with_name("flower.py")
        return json.loads(output([sys.executable, script, self.scale.devices, self.scale.values]))

    def in_turn(self, label: str, ours: Callable[[], float], peer: Callable[[], float]) -> None:
        row(label, "GB/s", [(ours(), peer()) for _ in range(self.scale.turns)])

    def one_core(self, isa: str, cipher: str) -> None:
        self.in_turn(
            f"mask-sum, one core, `{isa}`, {cipher}; OpenSSL's keystream",
            lambda: self.rate("--threads", 1, "--isa", isa, "--cipher", cipher),
            lambda: openssl_gb_per_s(isa, cipher),
        )

    def run(self) -> None:
        print(HEADING)
        fastest = self.round()["processor"].split(",")[0]
        older = ["avx2", "ssse3"] if fastest.startswith("avx") else []
        isas = list(dict.fromkeys([fastest, *older]))
        for cipher in OPENSSL_CIPHERS:
            for isa in isas:
                self.one_core(isa, cipher)
        for peer, peer_rate in [
            ("one thread", lambda: self.rate("--threads", 1)),
            ("two separate processes", self.rate_of_two_processes),
        ]:
            label = f"mask-sum, two threads; {peer}"
            self.in_turn(label, lambda: self.rate("--threads", 2), peer_rate)

        usual = ["--following", "--threads", "1"]
        settings = {
            "one thread": usual,
            "one thread, 8 bits": [*usual, "--bits", "8"],
            "all cores": ["--following"],
            "one thread, chacha20": [*usual, "--cipher", "chacha20"],
        }
        if "avx2" in isas[1:]:
            settings["one thread, `avx2`"] = [*usual, "--isa", "avx2"]
            settings["one thread, `avx2`, 8 bits"] = [*usual, "--isa", "avx2", "--bits", "8"]
        turns = [
            ({name: self.round(*options) for name, options in settings.items()}, self.flower())
            for _ in range(self.scale.turns)
        ]
        for label, role, theirs in [
            ("both servers, {}; Flower's unprotected FedAvg", "servers", "fedavg_ms"),
            ("one report, {}; Flower's SecAgg+ client", "device", "client_ms"),
        ]:
            for name in settings:
                key = f"{role}_cpu_seconds"
                pairs = [(1e3 * ours[name][key], peer[theirs]) for ours, peer in turns]
                row(label.format(name), "ms", pairs)
        upload = self.round("--segment-size", 4096)["bytes_per_value"]
        print(f"\nUpload in 4 KiB segments: {upload:.3f} bytes a value")

    def following(self) -> None:
        """Scales that follow the updates, in turn with fixed ones."""

        def in_turn(work: str, devices: int, values: int, *options: object) -> list[list[Any]]:
            command = self.command(work, "--devices", devices, "--values", values, *options)
            turns = []
            # Each goes first as often, since the second finds the disk busy with the first.
            for turn in range(2 * self.scale.turns):
                step = -1 if turn % 2 else 1
                both = [[*command, "--following"], command][::step]
                turns.append([json.loads(output(it)) for it in both][::step])
            return turns

        print(HEADING)
        devices, values = self.scale.devices, self.scale.values
        for size in (devices, values), (100 * devices, values // 100):
            turns = in_turn("round", *size, "--backend=cpu", "--threads=1", "--cipher=chacha20")
            for role in "servers", "device":
                key, label = f"{role}_cpu_seconds", f"{role}, {size[0]:,} reports of {size[1]:,}"
                row(label, "ms", [(1e3 * ours[key], 1e3 * peer[key]) for ours, peer in turns])
        turns = in_turn("service", 200 * devices, 1000, "--data", self.binary.parent)
        rates = [(ours["reports_per_s"], peer["reports_per_s"]) for ours, peer in turns]
        row("real servers, 1,000 values a report", "a second", rates)
        for host in "leader", "helper":
            spent = [(ours[host]["cpu_seconds"], peer[host]["cpu_seconds"]) for ours, peer in turns]
            row(f"the {host}'s CPU time there", "s", spent)

    def gpu(self) -> None:
        masks = ("mask-sum", "--devices", 10 * self.scale.seeds, "--values", 1 << 20)
        for work in (masks, ("matmul", "--size", self.scale.side)):
            gpu, cpu = (
                json.loads(output(self.command(*work, "--backend", backend, "--repeat", 5)))
                for backend in ("gpu", "cpu")
            )
            if gpu["checksum"] != cpu["checksum"]:
                sys.exit("the GPU and the CPU disagree")
            for result in (gpu, cpu):
                rates = {name: rate for name, rate in result.items() if name.endswith("_per_s")}
                print(f"{work[0]} on {result['processor']}: {rates}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of hushsum")
    parser.add_argument("--quick", action="store_true", help="only check that all of it runs")
    parser.add_argument("--gpu", action="store_true", help="compare the GPU with the CPU instead")
    parser.add_argument(
        "--scales", action="store_true", help="compare both kinds of scales instead"
    )
    arguments = parser.parse_args()
    comparison = Comparison(arguments.binary, QUICK if arguments.quick else FULL)
    if arguments.gpu:
        comparison.gpu()
    elif arguments.scales:
        comparison.following()
    else:
        comparison.run()


if __name__ == "__main__":
    main()
