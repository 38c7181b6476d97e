"""Who takes part in a run, as the `TF_CONFIG` environment variable says."""

import json
import os
import re
from dataclasses import dataclass

from squadlab.errors import UserError

_EXAMPLE = '{"cluster": {"worker": ["HOST:PORT", "HOST:PORT"]}, "task": {"type": "worker", "index": 0}}'
_JOBS = ("chief", "worker")


@dataclass(frozen=True)
class Workers:
    """The chief's address comes first. `rank` is this process's place among them."""

    addresses: tuple[str, ...] = ("localhost:0",)
    rank: int = 0

    def __len__(self) -> int:
        return len(self.addresses)

    def name(self, rank: int) -> str:
        return f"the {'worker' if rank else 'chief'} at {self.addresses[rank]}"

    @classmethod
    def from_environment(cls) -> "Workers":
        try:
            config = json.loads(os.environ.get("TF_CONFIG", "").strip() or "{}")
            if not config.get("cluster"):
                return cls()
            jobs = {job: list(addresses) for job, addresses in config["cluster"].items() if addresses}
            job, index = config["task"]["type"], int(config["task"]["index"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"TF_CONFIG can't be read ({error!r}). It should look like\n{_EXAMPLE}") from None
        if others := sorted(jobs.keys() - _JOBS):
            raise UserError(f"TF_CONFIG has a job {others[0]!r}. Training uses only 'worker' and 'chief'.")
        addresses = tuple(str(address) for each in _JOBS for address in jobs.get(each, ()))
        for address in addresses:
            if not re.fullmatch(r"\S+:\d{1,5}", address) or addresses.count(address) > 1:
                raise UserError(f"TF_CONFIG must give each task a HOST:PORT of its own, not {address!r}.")
        if job not in _JOBS or not 0 <= index < len(jobs.get(job, ())):
            raise UserError(
                f"TF_CONFIG's task is {job} {index}, which its cluster lacks. Indices start at 0."
            )
        return cls(addresses, addresses.index(jobs[job][index]))
