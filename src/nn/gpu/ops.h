// The ops of nn::Device and nn::Queue, as kernels.
#pragma once

#include <memory>
#include <span>

#include "nn/device.h"
#include "nn/gpu/pipe.h"

namespace parley::nn::gpu {

// network_ops.cc
std::unique_ptr<Weights> Pack(Pipe& pipe, std::span<const float> matrix, int outputs, bool half);
void CopyAll(Pipe& pipe, std::span<const Copy> copies);
void Product(Pipe& pipe, std::span<const Rows> parts, const Weights& weights,
             const Epilogue& epilogue, const Matrix& out);
void Sum(Pipe& pipe, std::span<const Rows> parts, const Epilogue& epilogue, const Matrix& out);
void NormalizeRms(Pipe& pipe, const Matrix& rows, float target_rms);
void LogSoftmax(Pipe& pipe, const Matrix& rows);

// projection_ops.cc
std::unique_ptr<Weights> Adopt(Pipe& pipe, const TiledMatrix& matrix);
void Embed(Pipe& pipe, const Weights& table, std::span<const int32_t> ids, float scale,
           const Matrix& out);
void Project(Pipe& pipe, const Matrix& in, const Projection& op, const Matrix& out);
// out = norm(in), or out += norm(in). They may be the same rows.
void Normalize(Pipe& pipe, const Matrix& in, const Norm& norm, bool add, const Matrix& out);

// attention_ops.cc
void Attend(Pipe& pipe, const Matrix& in, const Attention& op, const Matrix& out);
void CopyPage(Pipe& pipe, KvPages& pages, int from, int to);
void Memorize(Pipe& pipe, const Matrix& keys, const Matrix& values, Memory& memory);
void AttendMemory(Pipe& pipe, const Matrix& queries, const MemoryAttention& op, const Matrix& out);

}  // namespace parley::nn::gpu
