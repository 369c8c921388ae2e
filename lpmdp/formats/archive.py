"""NumPy's .npz, for large models: the arrays of a model beside a JSON heading. No pickle."""

import io
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, frozen
from lpmdp.arithmetic.rationals import fraction_text
from lpmdp.errors import InputError
from lpmdp.files import replacing
from lpmdp.formats.assembling import TransitionTable, require_discount
from lpmdp.formats.documents.reading import with_scenarios
from lpmdp.formats.documents.schema import Heading, parse_document
from lpmdp.formats.documents.writing import heading, inline
from lpmdp.formats.writing import Transitions, needs_every_destination, true_listing
from lpmdp.model import building
from lpmdp.model.dynamics import from_outcomes
from lpmdp.model.kernel import Listing, Noise
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP
from lpmdp.model.rewards import TableRewards

#: The arrays of an archive, once unpacked, at 8 bytes or more for each entry.
UNPACKED_BYTES = 2**33
#: NumPy refuses longer headers, but only after reading them.
_HEADER_BYTES = 10_100
#: The shape and the type of an array.
_Form = tuple[tuple[int, ...], np.dtype[Any]]
_PLAIN_KEYS = "transitions", "rewards", "discount", "states", "actions", "allowed", "terminal"


def read_npz(path: Path, discount: Any) -> MDP:
    """The model that `write_npz` wrote, or arrays named as the arguments of `MDP`."""
    arrays = _unpacked(path)
    if "lpmdp" in arrays:
        model = _stored_model(arrays, path.stem)
        return model if discount is None else model.replace(discount=discount)
    if not {"transitions", "rewards"} <= arrays.keys():
        raise InputError(
            f"it holds the arrays {str(list(arrays)[:8])[1:-1] or '(none)'}. Save a model with "
            "`np.savez(path, transitions=P, rewards=r)`, or with `lpmdp.save`."
        )
    given: dict[str, Any] = {
        key: arrays[key][()] for key in (*_PLAIN_KEYS, "sense") if key in arrays
    }
    given["discount"] = require_discount(given.get("discount") if discount is None else discount)
    model = MDP(**given, name=path.stem)
    if ignored := sorted(arrays.keys() - given.keys()):
        return model.replace(notes=[*model.notes, f"Ignored the array(s) {ignored}."])
    return model


def _unpacked(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            _require_moderate(_declared(archive, member) for member in archive.infolist())
            return {
                name.removesuffix(".npy"): npy.read_array(archive.open(name))
                for name in archive.namelist()
            }
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}). Check the path.") from None
    except (
        ValueError,
        EOFError,
        RuntimeError,
        TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"not a whole .npz file of plain arrays ({str(error)[:120]}). Save it again, without "
            "arrays of Python objects."
        ) from None


def _declared(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> _Form:
    """What an array's header says, which is read without unpacking the array."""
    # zipfile unpacks the other methods in one piece, however large that is. NumPy writes none.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is not packed as NumPy does it")
    with archive.open(member) as file:
        start = io.BytesIO(file.read(_HEADER_BYTES))
    is_short = npy.read_magic(start) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(start)
    if not dtype.hasobject and prod(shape) * dtype.itemsize > member.file_size:
        raise ValueError(f"{member.filename} is shorter than its header says")
    return shape, dtype


def _require_moderate(forms: Iterable[_Form]) -> None:
    """Count 8 bytes or more an entry, and an empty axis as 1, since NumPy loops over the rest."""
    size = sum(prod(max(n, 1) for n in shape) * max(dtype.itemsize, 8) for shape, dtype in forms)
    limits.require(min(size, 10**30), UNPACKED_BYTES, "unpacked bytes", "Use a smaller model.")


def _stored_model(arrays: Mapping[str, Array], name: str) -> MDP:
    text = _array(arrays, "lpmdp", "u", 1).tobytes().decode(errors="replace")
    top = Heading(parse_document(text, "JSON"), name, required=())
    states, actions = top.states.labels, top.actions.labels

    def positions(key: str, labels: Labels, shape: tuple[int, ...]) -> Array:
        index = _array(arrays, key, "iu", 1).astype(np.int64)
        if index.shape != shape or ((index < 0) | (index >= len(labels))).any():
            raise _damaged(key)
        return index

    def entries(prefix: str) -> building.Entries:
        probability = _numbers(arrays, f"{prefix}probability", (None,))
        keys = ("state", states), ("action", actions), ("next_state", states)
        x, a, y = (positions(prefix + key, labels, probability.shape) for key, labels in keys)
        return building.Entries(x, a, y, probability)

    listed = entries("")
    shape = listed.probability.shape
    reward = _numbers(arrays, "reward", shape)
    settings: dict[str, Any] = {"sense": top.sense or "max", "name": top.name}
    if top.outcomes:
        noise = Noise(top.outcomes.labels, positions("outcome", top.outcomes.labels, shape))
        parts = from_outcomes((states, actions), listed, noise, reward, top.is_terminal)
        model = MDP.from_parts(*parts, top.discount, **settings)
    else:
        upper = _numbers(arrays, "upper", shape) if "upper" in arrays else None
        listing = TransitionTable(states, actions, listed, reward, upper=upper)
        model = listing.model(top.discount, top.is_terminal, **settings)
    choices, changes = model.choices, top.marks
    if "reward_table" in arrays:
        table = _numbers(arrays, "reward_table", (len(choices), len(states)))
        changes["rewards"] = TableRewards(table)
    if "true_probability" in arrays and top.outcomes:
        true = listed._replace(probability=_numbers(arrays, "true_probability", shape))
        changes["true_kernel"], _ = from_outcomes(
            (states, actions), true, noise, reward, top.is_terminal
        )
    elif "true_probability" in arrays:
        true = entries("true_")
        pairs = true.state * len(actions) + true.action
        if not np.isin(choices.pairs[choices.is_live], pairs).all():
            raise _damaged("true_state")
        changes["true_kernel"] = building.kernel_from_entries(choices, true)
    if model.has_law:
        changes["ball"] = ball = top.ball()
        if "radius" in arrays and ball is not None:
            radii = _numbers(arrays, "radius", (len(choices),))
            changes["ball"] = replace(ball, radius=choices.grid(radii.as_argument(), 0))
    return with_scenarios(model.replace(**changes), top)


def _array(arrays: Mapping[str, Array], key: str, kinds: str, dimensions: int) -> Array:
    if key not in arrays or arrays[key].dtype.kind not in kinds or arrays[key].ndim != dimensions:
        raise _damaged(key)
    return arrays[key]


def _numbers(arrays: Mapping[str, Array], key: str, shape: tuple[int | None, ...]) -> Numbers:
    """Floats; or, if there are `KEY_fractions`, positions among those."""
    is_exact = f"{key}_fractions" in arrays
    stored = _array(arrays, key, "iu" if is_exact else "f", len(shape))
    if None not in shape and stored.shape != shape:
        raise _damaged(key)
    if not is_exact:
        return Numbers(frozen(stored.astype(float, copy=False)))
    texts = _array(arrays, f"{key}_fractions", "u", 1).tobytes().decode(errors="replace").split()
    if ((stored < 0) | (stored >= len(texts))).any():
        raise _damaged(key)
    return Numbers.read(np.array(texts, dtype=object), f"`{key}`")[stored]


def _damaged(key: str) -> InputError:
    return InputError(f"the array `{key}` is missing, or does not fit the others. Save it again.")


def write_npz(model: MDP, path: Path) -> list[str]:
    """Write the archive, and return what it cannot hold."""
    document, radii, losses = heading(model)
    choices, listed = model.choices, Transitions.of(model)
    arrays = {"lpmdp": _bytes(inline(document | {"sense": model.sense}))}

    def put(key: str, numbers: Numbers) -> None:
        numbers = numbers.spelt_out()
        if numbers.given is None:
            arrays[key] = numbers.floats
            return
        codes: dict[Any, int] = {}
        positions = [codes.setdefault(x, len(codes)) for x in numbers.given.ravel().tolist()]
        arrays[key] = np.array(positions, dtype=np.int64).reshape(numbers.shape)
        arrays[f"{key}_fractions"] = _bytes(" ".join(map(fraction_text, codes)))

    def put_law(prefix: str, kernel: Listing, weights: Numbers | None = None) -> None:
        live = choices.is_live[kernel.row]
        for key, index in ("state", choices.state), ("action", choices.action):
            arrays[prefix + key] = index.astype(np.int32)[kernel.row[live]]
        arrays[f"{prefix}next_state"] = kernel.successor[live]
        put(f"{prefix}probability", weights or kernel.weights[live])

    put_law("", model.listing, listed.probability)
    put("reward", listed.reward)
    if model.listing.noise:
        arrays["outcome"] = model.listing.outcome[choices.is_live[model.listing.row]]
    if listed.upper is not None:
        put("upper", listed.upper)
    if needs_every_destination(model):
        rows, everywhere = np.arange(len(choices))[:, None], np.arange(len(model.states))
        put("reward_table", model.rewards.numbers_at(rows, everywhere))
    if true := true_listing(model):
        put_law("true_", true)
    if radii is not None:
        put("radius", radii)
    _require_moderate((array.shape, array.dtype) for array in arrays.values())
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]
    return losses


def _bytes(text: str) -> Array:
    return np.frombuffer(text.encode(), dtype=np.uint8)
