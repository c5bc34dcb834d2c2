// Data-parallel training of a linear model. Each rank has a share of the samples, and the gradient
// is summed bucket by bucket while the next bucket is still being computed.
// Start it with: halyard-run -n 4 training

#include <array>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <cmath>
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
constexpr double kLearningRate = 1.5;

using Vector = std::array<double, kFeatures>;

struct Sample {
  Vector features;
  double label;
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

asio::awaitable<void> train(halyard::Worker& worker) {
  halyard::Communicator world = co_await halyard::async_join(worker);
  const std::vector<Sample> samples = own_samples(world);
  std::vector<double> errors(samples.size());
  Vector weights{};
  for (int step = 0; step <= kSteps; ++step) {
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

}  // namespace

int main() try {
  asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  run(io, train(worker));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "training: " << error.what() << '\n';
  return 1;
}
