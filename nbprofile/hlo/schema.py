"""The parts of `xla.HloProto` that are read. Enums are declared as integers."""

from __future__ import annotations

from ..trace.schema import message_classes

_CLASSES = message_classes(
    "nbprofile.hlo",
    {
        "Hlo": "1 Module module, 3 Assignment assignment",
        "Module": "1 bytes name, 2 bytes entry_name, 3 Computation* computations,"
        "6 int64 entry_id, 7 Schedule schedule, 17 FrameIndex frames, 22 bytes* payloads",
        "Schedule": "1 ScheduleEntry* entries",
        "ScheduleEntry": "1 int64 computation_id, 2 Ids sequence",
        "Ids": "1 int64* ids",
        "Computation": "1 bytes name, 2 Instruction* instructions, 5 int64 id, 6 int64 root_id",
        "Instruction": "1 bytes name, 2 bytes opcode, 3 Shape shape, 7 Metadata metadata,"
        "8 Literal literal, 9 int64 parameter_number, 11 bytes fusion_kind, 13 int64 tuple_index,"
        "14 int64* dimensions, 15 Window window, 16 ConvolutionDims convolution,"
        "17 Slice* slices, 18 int32 exponent_bits, 19 int32 mantissa_bits,"
        "20 int64* dynamic_slice_sizes, 21 Padding padding, 23 int32 distribution,"
        "24 float epsilon, 25 int64 feature_index, 26 int64 channel_id,"
        "28 bytes custom_call_target, 30 DotDims dot, 31 int32 fft_type, 32 int64* fft_length,"
        "33 GatherDims gather, 34 int64* slice_sizes, 35 int64 id, 36 int64* operand_ids,"
        "37 int64* control_ids, 38 int64* called_ids, 40 Sharding sharding,"
        "43 bytes backend_config, 47 bool is_host_transfer, 48 ScatterDims scatter,"
        "49 Ids* replica_groups, 50 int64 feature_group_count, 51 Precision precision,"
        "52 Pair* pairs, 58 int64 batch_group_count, 59 Triangular triangular, 60 bool is_stable,"
        "62 Cholesky cholesky, 63 bytes direction, 65 bool custom_call_has_side_effect,"
        "67 bool indices_are_sorted, 68 Frontend frontend, 69 bool unique_indices,"
        "70 int32 algorithm, 71 bool use_global_device_ids, 72 bytes comparison_type, 81 int64 k,"
        "85 bool largest, 87 DeviceList device_list, 90 RaggedDims ragged,"
        "92 IotaGroups iota_groups, 93 MeshGroups mesh_groups, 99 Payload config_payload",
        "Payload": "1 bytes value, 2 int64 id",
        "Shape": "2 int32 type, 3 int64* dims, 4 Shape* parts, 5 Layout layout, 6 bool* dynamic",
        "Layout": "1 int64* minor_to_major, 6 Ids* tiles, 7 int64 bits, 8 int64 memory_space",
        "Metadata": "1 bytes op_type, 2 bytes op_name, 3 bytes file, 4 int32 line,"
        "15 int32 frame_id",
        "Literal": "2 bool* pred, 3 bytes u8, 4 int32* s32, 5 int64* s64, 6 uint32* u32,"
        "7 uint64* u64, 8 float* f32, 9 double* f64, 11 bytes f16, 12 float* c64, 13 bytes bf16,"
        "15 bytes s8, 16 bytes u16, 17 bytes s16, 18 double* c128",
        "Window": "1 WindowDim* dims",
        "WindowDim": "1 int64 size, 2 int64 stride, 3 int64 low, 4 int64 high,"
        "5 int64 rhs_dilate, 6 int64 lhs_dilate, 7 bool rhs_reversal",
        "ConvolutionDims": "3 int64 kernel_in, 4 int64 kernel_out, 6 int64* kernel_spatial,"
        "7 int64 input_batch, 8 int64 input_feature, 9 int64 output_batch,"
        "10 int64 output_feature, 11 int64* input_spatial, 12 int64* output_spatial",
        "Slice": "1 int64 start, 2 int64 limit, 3 int64 stride",
        "Padding": "1 PaddingDim* dims",
        "PaddingDim": "1 int64 low, 2 int64 high, 3 int64 interior",
        "DotDims": "1 int64* lhs_contracting_dims, 2 int64* rhs_contracting_dims,"
        "3 int64* lhs_batch_dims, 4 int64* rhs_batch_dims",
        "RaggedDims": "1 DotDims dot, 2 int64* lhs_ragged_dims, 3 int64* rhs_group_dims",
        "GatherDims": "1 int64* offset_dims, 2 int64* collapsed_slice_dims,"
        "3 int64* start_index_map, 4 int64 index_vector_dim, 5 int64* operand_batching_dims,"
        "6 int64* start_indices_batching_dims",
        "ScatterDims": "1 int64* update_window_dims, 2 int64* inserted_window_dims,"
        "3 int64* scatter_dims_to_operand_dims, 4 int64 index_vector_dim,"
        "5 int64* input_batching_dims, 6 int64* scatter_indices_batching_dims",
        "Precision": "1 int32* operands",
        "Pair": "1 int64 source, 2 int64 target",
        "Triangular": "1 bool left_side, 2 bool lower, 3 bool unit_diagonal, 4 int32 transpose",
        "Cholesky": "1 bool lower",
        "Frontend": "1 TextEntry* entries",
        "TextEntry": "1 bytes key, 2 bytes value",
        "DeviceList": "1 Ids* groups, 2 IotaGroups iota",
        "IotaGroups": "1 int64 groups, 2 int64 size, 3 int64* reshape, 4 int32* transpose",
        "MeshGroups": "1 Mesh mesh, 2 AxisRef* axes",
        "Mesh": "1 MeshAxis* axes",
        "MeshAxis": "1 bytes name, 2 int64 size",
        "AxisRef": "1 int64 index",
        "Sharding": "1 int32 type, 3 int64* tiles, 4 int64* devices, 5 Sharding* parts,"
        "6 bool replicate_last, 8 int32* last_tile_dims, 9 int64* reshape, 10 int32* transpose,"
        "14 NamedSharding named",
        "NamedSharding": "2 Mesh mesh, 3 DimSharding* dims",
        "DimSharding": "1 AxisRef* axes",
        "FrameIndex": "1 bytes* files, 2 bytes* functions, 3 Location* locations, 4 Frame* frames",
        "Location": "1 int32 file, 2 int32 function, 3 int32 line",
        "Frame": "1 int32 location, 2 int32 caller",
        "Assignment": "1 Buffer* buffers, 3 Allocation* allocations, 4 HeapTrace* traces",
        "Buffer": "1 int64 id, 2 int64 size, 3 Definition defined_at",
        "Definition": "2 bytes instruction_name, 3 int64* shape_index, 4 int64 instruction_id",
        "Allocation": "1 int64 index, 2 int64 size, 3 bool is_thread_local, 5 bool is_parameter,"
        "7 bool is_live_out, 8 int64 color, 9 Assigned* assigned, 12 bool is_constant",
        "Assigned": "1 int64 buffer_id, 2 int64 offset, 3 int64 size",
        "HeapTrace": "1 HeapEvent* events",
        "HeapEvent": "1 int32 kind, 2 int64 buffer_id, 4 bytes instruction_name,"
        "5 int64 canonical_id",
    },
)
Hlo, Module, Assignment = (_CLASSES[name] for name in ("Hlo", "Module", "Assignment"))

_TYPES = (
    "invalid pred s8 s16 s32 s64 u8 u16 u32 u64 f16 f32 f64 tuple opaque c64 bf16 token c128 "
    "f8e5m2 f8e4m3fn s4 u4 f8e4m3b11fnuz f8e5m2fnuz f8e4m3fnuz s2 u2 f8e4m3 f8e3m4 s1 u1 "
    "f4e2m1fn f8e8m0fnu buffer f6e3m2fn f6e2m3fn"
)
ELEMENT_TYPES = dict(enumerate(_TYPES.split()))
