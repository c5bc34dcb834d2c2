#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

/// A test in which the ranks form a ring, and each exchanges data with both of its neighbours.
///
/// `neighbours` is MPI_Neighbor_alltoall of contiguous parts, and `persistent` its persistent form.
/// The others send and receive the faces of a block of doubles with ghost cells, as subarrays. The
/// ring runs along the named axis, of which z varies fastest, so `face_z` has a gap after each
/// cell.
class Halo {
 public:
  static bool has(std::string_view test) {
    return test == "neighbours" || test == "persistent" || test.starts_with("face_");
  }

  /// A part or a face has up to `bytes`.
  Halo(std::string_view test, int bytes) {
    int size = 0;
    const int is_periodic = 1;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &is_periodic, 0, &ring_);
    MPI_Comm_rank(ring_, &rank_);
    MPI_Cart_shift(ring_, 0, 1, neighbours_.data(), &neighbours_[1]);
    count_ = std::max(1, bytes / static_cast<int>(sizeof(double)));
    test.starts_with("face_") ? make_faces(test.back() - 'x') : make_parts();
    for (int side = 0; side < 2; ++side) {
      for (int i = 0; i < count_; ++i) cells_[place(kSent + side, i)] = value(rank_, i);
    }
    if (test != "persistent") return;
    MPI_Neighbor_alltoall_init(&cells_[place(kSent, 0)], count_, MPI_DOUBLE, cells_.data(), count_,
                               MPI_DOUBLE, ring_, MPI_INFO_NULL, &persistent_);
  }
  Halo(const Halo&) = delete;
  Halo& operator=(const Halo&) = delete;

  ~Halo() {
    if (persistent_ != MPI_REQUEST_NULL) MPI_Request_free(&persistent_);
    for (MPI_Datatype& face : faces_) MPI_Type_free(&face);
    MPI_Comm_free(&ring_);
  }

  /// The result is checked, outside the timed part.
  double seconds_per_step(int steps) {
    for (int i = 0; i <= steps / 8; ++i) step();
    for (int side = 0; side < 2; ++side) {
      for (int i = 0; i < count_; ++i) cells_[place(side, i)] = -1;
    }
    MPI_Barrier(ring_);
    const double start = MPI_Wtime();
    for (int i = 0; i < steps; ++i) step();
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, ring_);
    for (int side = 0; side < 2; ++side) {
      for (int i = 0; i < count_; ++i) {
        if (cells_[place(side, i)] != value(neighbours_.at(side), i))
          throw std::runtime_error{"a halo of " + std::to_string(count_) + " has a wrong value"};
      }
    }
    MPI_Barrier(ring_);
    return seconds / steps;
  }

 private:
  /// The layers are numbered: the two that are received, and then the two that are sent.
  static constexpr int kSent = 2;
  /// Cells along the ring. A cube would need too much memory for large faces.
  static constexpr int kDepth = 16;

  static double value(int rank, int index) { return (1e7 * rank) + index; }

  void make_parts() {
    cells_.resize(4 * static_cast<std::size_t>(count_));
    starts_ = {0, count_, 2 * count_, 3 * count_};
    width_ = count_;
  }

  void make_faces(int axis) {
    width_ = static_cast<int>(std::sqrt(count_));
    count_ = width_ * width_;
    std::array sizes{width_ + 2, width_ + 2, width_ + 2};
    std::array lengths{width_, width_, width_};
    sizes.at(axis) = kDepth + 2;
    lengths.at(axis) = 1;
    const std::array strides{sizes[1] * sizes[2], sizes[2], 1};
    row_stride_ = strides.at(axis == 0 ? 1 : 0);
    cell_stride_ = strides.at(axis == 2 ? 1 : 2);
    cells_.resize(static_cast<std::size_t>(sizes[0]) * strides[0]);
    for (const int layer : {0, kDepth + 1, 1, kDepth}) {
      std::array corner{1, 1, 1};
      corner.at(axis) = layer;
      starts_.at(faces_.size()) = (corner[0] * strides[0]) + (corner[1] * strides[1]) + corner[2];
      MPI_Datatype& face = faces_.emplace_back();
      MPI_Type_create_subarray(3, sizes.data(), lengths.data(), corner.data(), MPI_ORDER_C,
                               MPI_DOUBLE, &face);
      MPI_Type_commit(&face);
    }
  }

  [[nodiscard]] std::size_t place(int layer, int index) const {
    return starts_.at(layer) + (index / width_ * row_stride_) + (index % width_ * cell_stride_);
  }

  void step() {
    if (!faces_.empty()) return exchange_faces();
    if (persistent_ == MPI_REQUEST_NULL) {
      MPI_Neighbor_alltoall(&cells_[starts_[kSent]], count_, MPI_DOUBLE, cells_.data(), count_,
                            MPI_DOUBLE, ring_);
    } else {
      MPI_Start(&persistent_);
      MPI_Wait(&persistent_, MPI_STATUS_IGNORE);
    }
  }

  // The tag is the side on which a face arrives.
  void exchange_faces() {
    std::array<MPI_Request, 4> requests{};
    for (int side = 0; side < 2; ++side)
      MPI_Irecv(cells_.data(), 1, faces_[side], neighbours_[side], side, ring_, &requests[side]);
    for (int side = 0; side < 2; ++side) {
      MPI_Isend(cells_.data(), 1, faces_[kSent + side], neighbours_[side], 1 - side, ring_,
                &requests[kSent + side]);
    }
    MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
  }

  MPI_Comm ring_ = MPI_COMM_NULL;
  int rank_ = 0;
  std::array<int, 2> neighbours_{};
  std::vector<double> cells_;
  /// Where each layer starts. It has `count_` cells, in rows of `width_`.
  std::array<int, 4> starts_{};
  int count_ = 0;
  int width_ = 0;
  int row_stride_ = 0;
  int cell_stride_ = 1;
  std::vector<MPI_Datatype> faces_;
  MPI_Request persistent_ = MPI_REQUEST_NULL;
};
