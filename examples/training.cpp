// Data-parallel training of a linear model. Each rank has a share of the samples, and the gradient
// is summed bucket by bucket while the next bucket is still being computed.
// Start it with: halyard-run -n 4 training
// To see it lose a rank and take a replacement: halyard-run -n 4 --restart 1 training --lose 2

#include <CLI/CLI.hpp>
#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <cmath>
#include <csignal>
#include <halyard/halyard.hpp>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "run.hpp"

namespace {

namespace asio = boost::asio;

constexpr int kSamples = 2048;
constexpr std::size_t kFeatures = 256;
constexpr std::size_t kBucket = 64;
constexpr int kSteps = 40;
constexpr int kFatalStep = 15;
constexpr double kLearningRate = 1.5;

using Vector = std::array<double, kFeatures>;

struct Sample {
  Vector features;
  double label;
};

struct Model {
  Vector weights{};
  int step = 0;
};

double predict(const Vector& weights, const Vector& features) {
  return std::inner_product(weights.begin(), weights.end(), features.begin(), 0.0);
}

// The same samples on any number of ranks, labelled by the model that is to be learnt.
std::vector<Sample> own_samples(const halyard::Communicator& world) {
  Vector truth{};
  for (std::size_t i = 0; i < kFeatures; ++i) truth.at(i) = std::sin(static_cast<double>(i));
  std::vector<Sample> samples;
  for (int number = world.rank(); number < kSamples; number += world.size()) {
    std::mt19937 random{static_cast<unsigned>(number)};
    Sample& sample = samples.emplace_back();
    for (double& feature : sample.features)
      feature = std::uniform_real_distribution{-1.0, 1.0}(random);
    sample.label = predict(truth, sample.features);
  }
  return samples;
}

asio::awaitable<void> descend(halyard::Communicator& world, Model& model, bool is_doomed) {
  // After a loss, survivors may be a step apart, and a replacement knows nothing. A broadcast that
  // fails leaves its buffer undefined, so it goes into a copy.
  Model latest = model;
  co_await world.async_broadcast(latest.step, 0);
  co_await world.async_broadcast(latest.weights, 0);
  model = latest;
  auto& [weights, step] = model;
  const std::vector<Sample> samples = own_samples(world);
  std::vector<double> errors(samples.size());
  for (; step <= kSteps; ++step) {
    if (is_doomed && step == kFatalStep) std::ignore = std::raise(SIGKILL);
    double loss = 0;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      errors[i] = predict(weights, samples[i].features) - samples[i].label;
      loss += errors[i] * errors[i] / kSamples;
    }

    Vector gradient{};
    for (std::size_t first = 0; first < kFeatures; first += kBucket) {
      const auto bucket = std::span{gradient}.subspan(first, kBucket);
      for (std::size_t i = 0; i < samples.size(); ++i) {
        for (std::size_t j = 0; j < kBucket; ++j) {
          bucket[j] += errors[i] * samples[i].features.at(first + j) / kSamples;
        }
      }
      // Not awaited: if it fails, so does every collective after it.
      world.async_allreduce(bucket, halyard::sum, [](halyard::error_code) {});
      // The worker shares this thread, so give it a turn.
      co_await asio::post(world.get_executor(), asio::use_awaitable);
    }
    // Collectives end in order, so after this one all buckets are summed.
    co_await world.async_allreduce(loss, halyard::sum);

    for (std::size_t j = 0; j < kFeatures; ++j) weights.at(j) -= kLearningRate * gradient.at(j);
    if (world.rank() == 0 && step % 10 == 0) {
      std::cout << "Step " << step << ": loss " << std::setprecision(4) << loss << '\n';
    }
  }
}

// Returns the survivors, with replacements if halyard-run has any.
asio::awaitable<halyard::Communicator> recover(halyard::Communicator world) {
  halyard::Communicator survivors = co_await world.async_shrink();
  auto [error, grown] = co_await survivors.async_grow(world.size() - survivors.size(),
                                                      asio::as_tuple(asio::use_awaitable));
  co_return error ? survivors : grown;
}

asio::awaitable<void> train(halyard::Worker& worker, int doomed_rank) {
  halyard::Communicator world = co_await halyard::async_join(worker);
  const bool is_doomed = world.rank() == doomed_rank && !halyard::is_replacement();
  Model model;
  for (;;) {
    try {
      co_await descend(world, model, is_doomed);
    } catch (const halyard::system_error& error) {
      if (error.code() != halyard::Error::peer_lost && error.code() != halyard::Error::revoked)
        throw;
      world.revoke();  // Frees the ranks that wait for this one.
    }
    const halyard::Agreed finished = co_await world.async_agree(model.step > kSteps ? 1 : 0);
    if (finished.value == 1) co_return;
    world = co_await recover(world);
    if (world.rank() == 0) std::cerr << "Going on with " << world.size() << " ranks\n";
  }
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app{"Trains a linear model, and outlives the loss of a rank."};
  int doomed_rank = -1;
  app.add_option("--lose", doomed_rank, "The rank that kills itself half way");
  CLI11_PARSE(app, argc, argv);

  asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  run(io, train(worker, doomed_rank));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "training: " << error.what() << '\n';
  return 1;
}
