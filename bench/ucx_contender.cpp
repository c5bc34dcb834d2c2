// The baseline: the least that a program can do on UCX to get each message into its buffer.

#include <ucp/api/ucp.h>

#include <halyard/memory/buffer.hpp>

#include "contender.hpp"
#include "raw_ucx.hpp"

namespace bench {
namespace {

constexpr unsigned kDataId = 0;
constexpr unsigned kSignalId = 1;

class UcxContender final : public Contender {
 public:
  UcxContender(Peer& peer, const UcxSetup& setup)
      : peer_{peer},
        context_{make_context(setup.settings,
                              UCP_FEATURE_AM | (setup.like_halyard ? UCP_FEATURE_WAKEUP : 0))},
        worker_{make_worker(context_.get())} {
    set_handler(kDataId, on_data);
    set_handler(kSignalId, [](void* self, const void*, std::size_t, void*, std::size_t,
                              const ucp_am_recv_param_t*) {
      ++static_cast<UcxContender*>(self)->signals_;
      return UCS_OK;
    });
    peer.send(address_of(worker_.get()));
    endpoint_ = make_endpoint(worker_.get(), peer.receive(), setup.like_halyard);
  }

  Clock::duration run(const Block& block, halyard::MutableView messages) override {
    messages_ = messages;
    next_ = arrived_ = 0;
    signal();
    await_signal();
    const auto start = Clock::now();
    const bool leads = peer_.role() == Role::leader;
    if (block.test == Test::latency) {
      ping_pong(block, leads);
    } else if (leads) {
      stream(block);
    } else {
      absorb(block);
    }
    return Clock::now() - start;
  }

  [[nodiscard]] std::string describe() const override {
    return std::string{"UCX "} + ucp_get_version_string();
  }

 private:
  void set_handler(unsigned id, ucp_am_recv_callback_t callback) {
    const ucp_am_handler_param_t handler{
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = callback,
        .arg = this};
    check(ucp_worker_set_am_recv_handler(worker_.get(), &handler));
  }

  static ucs_status_t on_data(void* state, const void* /*header*/, std::size_t /*header_size*/,
                              void* data, std::size_t size, const ucp_am_recv_param_t* message) {
    auto& self = *static_cast<UcxContender*>(state);
    const halyard::MutableView place = self.messages_.subview(self.next_, size);
    self.next_ = self.next_ + size == self.messages_.size() ? 0 : self.next_ + size;
    if ((message->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0) {
      if (place.kind() == halyard::MemoryKind::device) {
        halyard::copy(place, {data, size});
      } else {
        std::memcpy(place.data(), data, size);
      }
      ++self.arrived_;
      return UCS_OK;
    }
    ucp_request_param_t request{};
    request.op_attr_mask =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    request.user_data = &self.arrived_;
    request.cb.recv_am = [](void* handle, ucs_status_t, std::size_t, void* arrived) {
      ++*static_cast<std::size_t*>(arrived);
      ucp_request_free(handle);
    };
    ucp_am_recv_data_nbx(self.worker_.get(), data, place.data(), size, &request);
    return UCS_OK;
  }

  template <class Condition>
  void progress_until(Condition done) {
    for (unsigned polls = 1; !done(); ++polls) {
      ucp_worker_progress(worker_.get());
      if (polls % (1U << 20U) == 0) peer_.check_alive();
    }
  }

  void* start_send(unsigned id, halyard::ConstView message) {
    static constexpr ucp_request_param_t defaults{};
    return ucp_am_send_nbx(endpoint_, id, nullptr, 0, message.data(), message.size(), &defaults);
  }

  void finish_send(void* request) {
    if (request == nullptr) return;
    if (UCS_PTR_IS_ERR(request)) check(UCS_PTR_STATUS(request));
    progress_until([&] { return ucp_request_check_status(request) != UCS_INPROGRESS; });
    check(ucp_request_check_status(request));
    ucp_request_free(request);
  }

  void signal() { finish_send(start_send(kSignalId, {})); }

  void await_signal() {
    progress_until([&] { return signals_ > 0; });
    --signals_;
  }

  void await_messages(std::size_t total) {
    progress_until([&] { return arrived_ >= total; });
  }

  void ping_pong(const Block& block, bool leads) {
    for (std::size_t step = 1; step <= block.steps; ++step) {
      if (!leads) {
        await_messages(step);
        if (block.counts()) set_counter(messages_, counter_of(messages_) + 1);
      }
      finish_send(start_send(kDataId, messages_));
      if (leads) await_messages(step);
    }
  }

  void stream(const Block& block) {
    std::vector<void*> requests(block.window());
    for (std::size_t step = 1; step <= block.steps; ++step) {
      if (block.counts()) set_counter(messages_, step);
      for (std::size_t i = 0; i < requests.size(); ++i) {
        requests[i] = start_send(kDataId, messages_.subview(i * block.bytes, block.bytes));
      }
      for (void* request : requests) finish_send(request);
      if (block.test != Test::rate_awaited || step == block.steps) await_signal();
    }
  }

  void absorb(const Block& block) {
    const std::size_t per_signal = block.test != Test::rate_awaited ? block.window() : block.steps;
    for (std::size_t total = per_signal; total <= block.messages(); total += per_signal) {
      await_messages(total);
      signal();
    }
  }

  Peer& peer_;
  UcxContext context_;
  UcxWorker worker_;
  ucp_ep_h endpoint_ = nullptr;
  halyard::MutableView messages_;
  std::size_t next_ = 0;
  std::size_t arrived_ = 0;
  std::size_t signals_ = 0;
};

}  // namespace

std::unique_ptr<Contender> make_ucx_contender(Peer& peer, const UcxSetup& setup) {
  return std::make_unique<UcxContender>(peer, setup);
}

}  // namespace bench
