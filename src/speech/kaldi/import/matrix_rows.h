// Kaldi's matrices and vectors as plain floats.
#pragma once

#include <vector>

#include "matrix/kaldi-matrix.h"
#include "matrix/kaldi-vector.h"

namespace parley::speech {

inline std::vector<float> ToVector(const kaldi::VectorBase<float>& vector) {
  return {vector.Data(), vector.Data() + vector.Dim()};
}

template <typename Real>
void AppendRows(const kaldi::MatrixBase<Real>& matrix, std::vector<float>& values) {
  for (int row = 0; row < matrix.NumRows(); ++row) {
    values.insert(values.end(), matrix.RowData(row), matrix.RowData(row) + matrix.NumCols());
  }
}

inline std::vector<float> Flatten(const kaldi::MatrixBase<float>& matrix) {
  std::vector<float> values;
  values.reserve(static_cast<size_t>(matrix.NumRows()) * matrix.NumCols());
  AppendRows(matrix, values);
  return values;
}

}  // namespace parley::speech
