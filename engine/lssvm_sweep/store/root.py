"""The root `zarr.json`: the one record of a store's shape, and the commit point of any change."""

import json
from dataclasses import dataclass
from typing import Any, Self

from lssvm_sweep.errors import InputError
from lssvm_sweep.store.location import Location

FORMAT_VERSION = 2
"""Format 2 may hold variables that the release of format 1 would leave behind as a store grew."""
METADATA = "zarr.json"


@dataclass(frozen=True)
class Root:
    attributes: dict[str, Any]
    arrays: dict[str, dict[str, Any]]
    """Each array's Zarr metadata, by name."""

    @classmethod
    def find(cls, location: Location) -> Self | None:
        """None if the location is free. One that holds something else is refused."""
        try:
            content = location.read(METADATA)
            if content is None and location.is_empty():
                return None
        except OSError as error:
            raise InputError(f"cannot read {location}: {error.__cause__ or error}") from None
        try:
            document = json.loads(content or "{}")
            attributes = document.get("attributes", {})
        except (ValueError, AttributeError):
            raise InputError(f"{location}: {METADATA} is damaged; restore it from a copy") from None
        if not {"format_version", "sampler_version", "runs"} <= attributes.keys():
            raise InputError(f"{location} holds something that is not an lssvm-sweep store")
        if attributes["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{location} has format {attributes['format_version']}, and this release reads "
                f"up to format {FORMAT_VERSION}; upgrade lssvm-sweep"
            )
        if not document.get("consolidated_metadata"):
            raise InputError(
                f"{location}: another program has erased the consolidated metadata; "
                "restore it with zarr.consolidate_metadata"
            )
        return cls(attributes, document["consolidated_metadata"]["metadata"])

    @classmethod
    def read(cls, location: Location) -> Self:
        if (root := cls.find(location)) is None:
            raise InputError(f"there is no store at {location}")
        return root

    def theory_version(self, name: str) -> int:
        """Return the version of the theory whose values the store holds."""
        return self.attributes.get("theory_versions", {}).get(name, 1)

    @property
    def is_settled(self) -> bool:
        """Whether no write can have been left half done, or be under way."""
        outcomes = [run["outcome"] for run in self.attributes["runs"]]
        # From format 2 on, a run first clears up after those before it.
        return {*(outcomes if self.attributes["format_version"] == 1 else outcomes[-1:])} == {
            "done"
        }

    def write(self, location: Location) -> None:
        consolidated = {"kind": "inline", "must_understand": False, "metadata": self.arrays}
        document = {
            "zarr_format": 3,
            "node_type": "group",
            "attributes": self.attributes,
            "consolidated_metadata": consolidated,
        }
        location.write({METADATA: as_json(document)}, durably=True)


def as_json(document: dict[str, Any]) -> bytes:
    return json.dumps(document, allow_nan=False, indent=1).encode()
