// The ops of nn::Device and nn::Queue, as kernels.
#pragma once

#include <memory>
#include <span>

#include "nn/device.h"
#include "nn/gpu/stream_context.h"

namespace parley::nn::gpu {

// network_ops.cc
std::unique_ptr<Weights> Pack(StreamContext& context, std::span<const float> matrix, int outputs,
                              bool half);
void CopyAll(StreamContext& context, std::span<const Copy> copies);
void Product(StreamContext& context, std::span<const Rows> parts, const Weights& weights,
             const Epilogue& epilogue, const Matrix& out);
void Sum(StreamContext& context, std::span<const Rows> parts, const Epilogue& epilogue,
         const Matrix& out);
void NormalizeRms(StreamContext& context, const Matrix& rows, float target_rms);
void LogSoftmax(StreamContext& context, const Matrix& rows);

// projection_ops.cc
std::unique_ptr<Weights> Adopt(StreamContext& context, const TiledMatrix& matrix);
void Embed(StreamContext& context, const Weights& table, std::span<const int32_t> ids, float scale,
           const Matrix& out);
void Project(StreamContext& context, const Matrix& in, const Projection& op, const Matrix& out);
// out = norm(in), or out += norm(in). They may be the same rows.
void Normalize(StreamContext& context, const Matrix& in, const Norm& norm, bool add,
               const Matrix& out);

// attention_ops.cc
void PagedAttention(StreamContext& context, const Matrix& in, const PagedAttentionOp& op,
                    const Matrix& out);
void CopyPage(StreamContext& context, KvPages& pages, int from, int to);
void StoreCrossKv(StreamContext& context, const Matrix& keys, const Matrix& values, CrossKv& kv);
void CrossAttention(StreamContext& context, const Matrix& queries, const CrossAttentionOp& op,
                    const Matrix& out);

// sequence_ops.cc
void Convolve(StreamContext& context, const Matrix& in, const DepthwiseConvolution& op,
              const Matrix& out);
void Lstm(StreamContext& context, const Matrix& gates, const Matrix& cells, const Matrix& out);

}  // namespace parley::nn::gpu
