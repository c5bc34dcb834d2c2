#pragma once

#include <algorithm>
#include <memory>
#include <typeindex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "progress/loop.hpp"

namespace halyard {

/// An object with descriptors or operations of its own, which must end when its worker does.
class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;

  /// Called first when the worker ends, while all its connections are still open.
  virtual void say_goodbye() {}

  /// The worker is ending: abort all operations.
  virtual void shut_down() = 0;

  /// After `shut_down`: whether a peer would gain from a moment's wait.
  [[nodiscard]] virtual bool wants_to_linger() const { return false; }
  /// After lingering: whether stopping now would lose a completed send. It may be slow.
  [[nodiscard]] virtual bool has_undelivered_sends() const { return false; }

  /// After `shut_down`: let go of everything now.
  virtual void destroy() {}
};

/// Owns a worker's resources. It destroys each between the loop's steps, so that one can retire
/// itself from its own callback.
class Resources final : private DeferredTask {
 public:
  explicit Resources(Loop& loop) : loop_{loop} {}

  void adopt(const std::shared_ptr<Resource>& resource) { all_.emplace(resource.get(), resource); }

  /// The worker's only resource of this class. The first call makes it from `arguments`.
  template <class Kind, class... Arguments>
  std::shared_ptr<Kind> single(Arguments&... arguments) {
    std::shared_ptr<Resource>& known = singles_[typeid(Kind)];
    if (known == nullptr) adopt(known = std::make_shared<Kind>(arguments...));
    return std::static_pointer_cast<Kind>(known);
  }

  void retire(Resource& resource) {
    if (auto entry = all_.extract(&resource)) release_later(std::move(entry.mapped()));
  }

  /// Keeps any object until the end of the step.
  void release_later(std::shared_ptr<void> object) {
    retired_.push_back(std::move(object));
    loop_.defer(*this);
  }

  /// The action may adopt and retire resources.
  void for_each(void (Resource::*action)()) const {
    for (const auto& [key, resource] : std::unordered_map{all_}) (key->*action)();
  }

  template <class Kind>
  [[nodiscard]] std::vector<Kind*> all_of() const {
    std::vector<Kind*> found;
    for (const auto& [key, resource] : all_) {
      if (auto* match = dynamic_cast<Kind*>(key)) found.push_back(match);
    }
    return found;
  }

  [[nodiscard]] bool any_of(bool (Resource::*holds)() const) const {
    return std::ranges::any_of(all_, [&](const auto& entry) { return (entry.first->*holds)(); });
  }

  void clear() {
    all_.clear();
    singles_.clear();
    retired_.clear();
  }

 private:
  void run_deferred() override { std::exchange(retired_, {}); }

  Loop& loop_;
  std::unordered_map<Resource*, std::shared_ptr<Resource>> all_;
  std::unordered_map<std::type_index, std::shared_ptr<Resource>> singles_;
  std::vector<std::shared_ptr<void>> retired_;
};

}  // namespace halyard
