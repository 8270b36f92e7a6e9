"""Conversion of a Python HintSpec to the kernels' struct."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t

from hintfast._kernels.network.network cimport Network
from hintfast._kernels.objectives.kinds cimport OBJECTIVE_KIND_COUNT, ObjectiveKind, get_traits
from hintfast._kernels.python.ndarrays cimport get_length, retain_data, retain_table
from hintfast._kernels.runtime.table cimport Table
from hintfast._kernels.sampling.hint_spec cimport (
    AROUND_DATA, CUSTOM_SAMPLER, CUSTOM_TRANSFORM, DATA_ROWS, EXPLICIT_ROWS, SCALE, SHIFT,
    UNIFORM_IN_BOX, HintSpec, PointSource, Transform, TransformKind,
)


cdef inline int look_up_name(dict values, object name, str field_name) except -1:
    if name not in values:
        raise ValueError(f"{field_name} must be one of {list(values)}, got {name!r}.")
    return values[name]


cdef inline ObjectiveKind find_objective_kind(str name) except *:
    """Return OBJECTIVE_KIND_COUNT, which has no traits, if `name` is unknown."""
    cdef int kind
    for kind in range(<int>OBJECTIVE_KIND_COUNT):
        if get_traits(<ObjectiveKind>kind).name.decode() == name:
            return <ObjectiveKind>kind
    return OBJECTIVE_KIND_COUNT


cdef inline Table retain_references(object values, Py_ssize_t width, list references) except *:
    """A matrix has one row per point, and a vector is broadcast to all points."""
    if values is not None and values.ndim == 1:
        return Table(retain_data(values, cnp.NPY_FLOAT64, width, references), 1, 0, 8)
    return retain_table(values, width, references)


cdef inline const Transform *convert_transforms(object sources, list references) except? NULL:
    cdef dict kinds = {"shift": SHIFT, "scale": SCALE, "user": CUSTOM_TRANSFORM}
    cdef cnp.npy_intp byte_count = len(sources) * sizeof(Transform)
    cdef Py_ssize_t i, column_count
    buffer = cnp.PyArray_ZEROS(1, &byte_count, cnp.NPY_UINT8, 0)
    references.append(buffer)
    cdef Transform *transforms = <Transform *>cnp.PyArray_DATA(buffer)
    for i in range(len(sources)):
        source = sources[i]
        column_count = get_length(source.columns)
        transforms[i].kind = <TransformKind>look_up_name(kinds, source.kind, "A transform's kind")
        transforms[i].columns = <int32_t *>retain_data(
            source.columns, cnp.NPY_INT32, column_count, references
        )
        transforms[i].column_count = column_count
        transforms[i].low, transforms[i].high = source.low, source.high
    return transforms


cdef inline int convert_hint_spec(
    HintSpec *spec, object source, const Network *network, list references
) except -1:
    """Fill `spec`, and append every array that it points into to `references`."""
    cdef Py_ssize_t input_count = network.input_count, output_count = network.output_count
    cdef dict point_sources = {
        "around": AROUND_DATA, "data": DATA_ROWS, "rows": EXPLICIT_ROWS, "box": UNIFORM_IN_BOX,
        "user": CUSTOM_SAMPLER,
    }
    spec.kind = find_objective_kind(source.kind)
    spec.source = <PointSource>look_up_name(point_sources, source.source, "source")
    spec.weight, spec.points_per_example = source.weight, source.points_per_example
    spec.mixup_fraction, spec.huber_delta = source.mixup_fraction, source.huber_delta
    spec.points = retain_table(source.points, input_count, references)
    spec.partners = retain_table(source.paired_points, input_count, references)
    spec.references[0] = retain_references(source.reference_values, output_count, references)
    spec.references[1] = retain_references(source.upper_bounds, output_count, references)
    spec.sample_weights = <double *>retain_data(
        source.sample_weights, cnp.NPY_FLOAT64, spec.points.row_count, references
    )
    spec.subset_size = get_length(source.subset)
    spec.subset = <int64_t *>retain_data(source.subset, cnp.NPY_INT64, spec.subset_size, references)
    spec.jitter = <double *>retain_data(source.jitter, cnp.NPY_FLOAT64, input_count, references)
    spec.box_low = <double *>retain_data(source.box_low, cnp.NPY_FLOAT64, input_count, references)
    spec.box_high = <double *>retain_data(source.box_high, cnp.NPY_FLOAT64, input_count, references)
    spec.outputs = <uint8_t *>retain_data(source.outputs, cnp.NPY_BOOL, output_count, references)
    spec.column_count = get_length(source.columns)
    spec.columns = <int32_t *>retain_data(
        source.columns, cnp.NPY_INT32, spec.column_count, references
    )
    spec.symmetry_count = get_length(source.generators)
    spec.symmetries = <int32_t *>retain_data(
        source.generators, cnp.NPY_INT32, spec.symmetry_count * input_count, references
    )
    spec.transform_count = len(source.transforms)
    spec.transforms = convert_transforms(source.transforms, references)
    return 0
