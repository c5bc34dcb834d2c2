// Heat spreads from the hot edges of a plate, of which each rank has a band of rows. The result has
// the same bits on the host and on GPUs, and for any number of ranks: halyard-run -n 4 heat

#include <CLI/CLI.hpp>
#include <algorithm>
#include <bit>
#include <boost/asio/io_context.hpp>
#include <halyard/halyard.hpp>
#include <iostream>
#include <optional>
#include <vector>

#include "heat_cell.hpp"

/// heat_step.cu as nvcc made it. Null if there was no nvcc.
extern "C" const void* const heat_step_image;

namespace {

struct Plate {
  int size = 512;
  int steps = 200;
};

void must_succeed(const halyard::error_code& error) {
  if (error) throw halyard::system_error{error};
}

/// The edge rows and their exchange have a queue, and the inner rows another.
struct Gpu {
  halyard::DeviceMap map;
  halyard::Kernel kernel{heat_step_image, "heat_step"};
  halyard::Queue edges;
  halyard::Queue inside;
};

/// One rank's rows, between two halo rows. At the plate's ends those are its fixed edges.
class Band {
 public:
  Band(boost::asio::io_context& io, halyard::Worker& worker, halyard::Communicator ranks, int size,
       bool on_gpu)
      : io_{io},
        worker_{worker},
        ranks_{std::move(ranks)},
        rows_{(size + ranks_.rank()) / ranks_.size()},
        columns_{size + 2},
        first_(cells(rows_ + 2)) {
    if (ranks_.rank() == 0) std::fill_n(first_.begin(), columns_, 100.0);
    for (int row = 0; row < rows_ + 2; ++row) first_[cells(row)] = 50.0;
    second_ = first_;
    if (on_gpu) gpu_.emplace();
    now_ = gpu_ ? gpu_->map.map_to(first_) : first_;
    next_ = gpu_ ? gpu_->map.map_to(second_) : second_;
  }

  /// On a GPU it only queues the work, and waits for nothing.
  void step() {
    compute(1, 1, &Gpu::edges);
    compute(rows_, rows_ > 1 ? 1 : 0, &Gpu::edges);
    // Pairs of an even rank and the next go first, so that no exchange waits for a chain of others.
    for (const int parity : {0, 1}) {
      const bool goes_down = ranks_.rank() % 2 == parity;
      goes_down ? exchange(below_, rows_, rows_ + 1) : exchange(above_, 1, 0);
    }
    compute(2, rows_ - 2, &Gpu::inside);  // While the halos travel.
    io_.restart();
    if (gpu_) {
      const halyard::Event edges_done = gpu_->edges.record();
      gpu_->edges.wait_for(gpu_->inside.record());
      gpu_->inside.wait_for(edges_done);
      io_.poll();  // Reports the errors so far.
    } else {
      io_.run();
    }
    std::swap(now_, next_);
    std::swap(first_, second_);
  }

  void finish() {
    if (gpu_) worker_.async_wait(gpu_->edges, must_succeed);
    io_.restart();
    io_.run();
  }

  /// Sums of integers, which do not depend on the order.
  std::array<std::uint64_t, 2> sum_bits_and_microdegrees() {
    const halyard::Axis own_rows{
        .extent = first_.size() / cells(1), .first = 1, .count = static_cast<std::size_t>(rows_)};
    const halyard::Axis inner_columns{.extent = cells(1), .first = 1, .count = cells(1) - 2};
    if (gpu_) gpu_->map.update_host({first_, {own_rows, inner_columns}});
    std::array<std::uint64_t, 2> sums{};
    for (int row = 1; row <= rows_; ++row) {
      for (const double cell : std::span{first_}.subspan(cells(row) + 1, inner_columns.count)) {
        sums[0] += std::bit_cast<std::uint64_t>(cell);
        sums[1] += static_cast<std::uint64_t>(cell * 1e6);
      }
    }
    ranks_.allreduce(sums, halyard::sum);
    return sums;
  }

 private:
  [[nodiscard]] std::size_t cells(int rows) const {
    return static_cast<std::size_t>(rows) * static_cast<std::size_t>(columns_);
  }

  [[nodiscard]] halyard::MutableView row_of(halyard::MutableView grid, int row) const {
    return grid.subview(cells(row) * sizeof(double), cells(1) * sizeof(double));
  }

  void compute(int first_row, int rows, halyard::Queue Gpu::* queue) {
    if (rows <= 0) return;
    auto* next = static_cast<double*>(row_of(next_, first_row).data());
    const auto* now = static_cast<const double*>(row_of(now_, first_row).data());
    if (gpu_) {
      const halyard::Grid grid{.blocks = {static_cast<unsigned>(columns_ + 127) / 128,
                                          static_cast<unsigned>(std::min(rows, 1024))},
                               .threads = {128}};
      return ((*gpu_).*queue).launch(gpu_->kernel, grid, next, now, rows, columns_);
    }
    for (int row = 0; row < rows; ++row) {
      for (std::size_t cell = cells(row) + 1; cell + 1 < cells(row + 1); ++cell) {
        next[cell] = next_temperature(now + cell, columns_);
      }
    }
  }

  void exchange(int neighbour, int edge_row, int halo_row) {
    const halyard::Options options{.queue = gpu_ ? gpu_->edges : halyard::QueueRef{}};
    ranks_.async_sendrecv(row_of(next_, edge_row), neighbour, 0, row_of(next_, halo_row), neighbour,
                          0, options,
                          [](const auto& error, const auto& /*status*/) { must_succeed(error); });
  }

  boost::asio::io_context& io_;
  halyard::Worker& worker_;
  halyard::Communicator ranks_;
  int above_ = ranks_.rank() > 0 ? ranks_.rank() - 1 : halyard::null_rank;
  int below_ = ranks_.rank() + 1 < ranks_.size() ? ranks_.rank() + 1 : halyard::null_rank;
  int rows_;
  int columns_;
  // The host's arrays for `now_` and `next_`.
  std::vector<double> first_;
  std::vector<double> second_;
  std::optional<Gpu> gpu_;
  halyard::MutableView now_;
  halyard::MutableView next_;
};

int simulate(int argc, char** argv) {
  CLI::App app{"A 2-D heat stencil, alone or as the ranks of a job."};
  Plate plate;
  std::string memory;
  app.add_option("--size", plate.size, "Cells along each side")
      ->capture_default_str()
      ->check(CLI::Range(1, 65'536));
  app.add_option("--steps", plate.steps)->capture_default_str()->check(CLI::NonNegativeNumber);
  app.add_option("--memory", memory, "Where the grid is. By default on a GPU if there is one.")
      ->check(CLI::IsMember({"host", "device"}));
  CLI11_PARSE(app, argc, argv);
  const bool can_use_gpu = heat_step_image != nullptr && halyard::Device::count() != 0;
  const bool on_gpu = memory.empty() ? can_use_gpu : memory == "device";
  if (on_gpu && heat_step_image == nullptr) throw std::runtime_error{"it was built without nvcc"};

  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  halyard::Communicator world = halyard::join(worker);
  const bool has_rows = world.rank() < plate.size;
  if (const auto ranks = world.split(has_rows ? 0 : halyard::no_color, 0)) {
    Band band{io, worker, ranks, plate.size, on_gpu};
    for (int step = 0; step < plate.steps; ++step) band.step();
    band.finish();
    const auto [bits, microdegrees] = band.sum_bits_and_microdegrees();
    if (world.rank() == 0) {
      std::cout << "On " << (on_gpu ? halyard::Device{}.describe() : "the host") << '\n'
                << "Mean temperature "
                << static_cast<double>(microdegrees) / 1e6 / plate.size / plate.size
                << ", checksum " << std::hex << bits << '\n';
    }
  }
  world.barrier();
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  return simulate(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "heat: " << error.what() << '\n';
  return 1;
}
