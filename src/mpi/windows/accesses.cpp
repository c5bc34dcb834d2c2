// MPI_Put, MPI_Get, the accumulates and their forms with a request.

#include <cstring>

#include "communicator/one_sided/mpi_support.hpp"
#include "mpi/entry.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/messages/status.hpp"
#include "mpi/windows/elements.hpp"
#include "mpi/windows/window.hpp"
#include "mpi/windows/window_access.hpp"

namespace halyard::mpi {
namespace {

using detail::WindowUpdate;
using detail::WindowVerb;

/// A buffer of the origin's. A default one has no bytes.
struct OriginData {
  OriginData() = default;
  OriginData(const void* its_buffer, MPI_Count count, MPI_Datatype its_handle)
      : data{Data::of(its_buffer, count, its_handle)},
        size{data.size()},
        buffer{its_buffer},
        handle{its_handle} {}

  /// In host memory.
  [[nodiscard]] Packed packed() const {
    if (size == 0) return {};
    Packed made{buffer, data.count, handle};
    if (is_on_device(made.view())) made.use_copy();
    return made;
  }

  /// Only for contiguous data in host memory.
  [[nodiscard]] MutableView bytes() const {
    if (size == 0) return {};
    return {reinterpret_cast<void*>(data.start()), static_cast<std::size_t>(size)};
  }
  [[nodiscard]] bool is_contiguous() const { return size == 0 || data.is_contiguous(); }

  Data data;
  MPI_Count size = 0;
  const void* buffer = nullptr;
  MPI_Datatype handle = MPI_DATATYPE_NULL;
};

/// The checked arguments that say where an access goes.
struct TargetData {
  TargetData(int its_rank, MPI_Aint displacement, MPI_Count count, MPI_Datatype type,
             MPI_Win its_handle)
      : handle{its_handle},
        window{*windows[handle]},
        rank{its_rank},
        data{Data::of(this, count, type)} {  // Any address will do for the checks.
    if (!window.is_target(rank)) return;
    const Window::Part& part = window.part(rank);
    const bool is_dynamic = window.flavor == MPI_WIN_FLAVOR_DYNAMIC;
    if (displacement < 0 && !is_dynamic) fail(MPI_ERR_DISP, "the displacement is ", displacement);
    if (data.size() == 0) return;
    const Bounds reach =
        data.is_contiguous()
            ? Bounds{data.type->true_bounds.low, plus(data.type->true_bounds.low, data.size())}
            : repeat(data.type->true_bounds, count, data.type->extent());
    Bounds bytes;
    if (__builtin_mul_overflow(displacement, part.unit, &data.address) ||
        __builtin_add_overflow(data.address, reach.low, &bytes.low) ||
        __builtin_add_overflow(data.address, reach.high, &bytes.high))
      fail(MPI_ERR_RMA_RANGE, "the displacement ", displacement, " is too large");
    if (!is_dynamic && (bytes.low < 0 || bytes.high > part.size)) {
      fail(MPI_ERR_RMA_RANGE, "the access covers bytes ", bytes.low, " to ", bytes.high - 1,
           ", but the window of rank ", rank, " has ", part.size);
    }
  }

  /// False if there is nothing to do for an access that moves `size` bytes.
  [[nodiscard]] bool admits(MPI_Count size, const MPI_Request* request) const {
    if (rank == MPI_PROC_NULL) return false;
    window.epochs.admit(rank, AccessEpochs::Needs{request != nullptr});
    return size != 0;
  }

  /// The data in this process's address space, if it is there.
  [[nodiscard]] std::optional<Data> mapped() const {
    const std::byte* memory = window.part(rank).memory;
    if (memory == nullptr || world.has_devices) return std::nullopt;
    return Data{reinterpret_cast<MPI_Aint>(memory) + data.address, data.count, data.type};
  }

  MPI_Win handle;
  Window& window;
  int rank;
  /// Its address is an offset in the rank's part.
  Data data;
};

class AccessRequest final : public Request {
 public:
  AccessRequest(std::shared_ptr<WindowAccess> access, const TargetData& target)
      : Request{*communicators[MPI_COMM_SELF], access->request},
        access_{std::move(access)},
        culprit_{.window = target.handle, .handler = target.window.errhandler} {
    is_active = true;
  }

  // An access cannot be taken back, and the end of its epoch completes it.
  void cancel() override {}
  [[nodiscard]] FinalizePolicy finalize_policy() const override { return FinalizePolicy::nothing; }

 private:
  void finish(MPI_Status* status) override {
    raising_on(culprit_, [&] { access_->settle(); });
    describe(status);
  }

  std::shared_ptr<WindowAccess> access_;
  Culprit culprit_;
};

/// What an access does, once its arguments are checked.
struct AccessPlan {
  TargetData target;
  WindowUpdate update;
  /// The packed bytes that it moves.
  MPI_Count size = 0;
  OriginData input{};
  OriginData output{};
  ConstView expected{};
  bool has_short_pairs = false;
};

std::vector<Extent> runs_of(const AccessPlan& plan) {
  std::vector<Extent> runs;
  MPI_Count left = plan.size;
  auto visit = [&](MPI_Aint address, MPI_Count size) {
    size = std::min(size, left);
    left -= size;
    // Of a pair with a gap, the run of its first member stands for all of it.
    if (plan.has_short_pairs && size != sizeof(short)) return left != 0;
    const Extent run{static_cast<std::uint64_t>(address), plan.has_short_pairs
                                                              ? plan.update.type.size
                                                              : static_cast<std::uint64_t>(size)};
    if (!runs.empty() && runs.back().offset + runs.back().size == run.offset) {
      runs.back().size += run.size;
    } else {
      runs.push_back(run);
    }
    return left != 0;
  };
  const Data& data = plan.target.data;
  data.type->for_each_run(data.address, data.count, visit);
  return runs;
}

void spread_pairs(WindowAccess& access, detail::WindowAccessDescriptor& descriptor) {
  const std::size_t size =
      descriptor.size() / (sizeof(short) + sizeof(int)) * descriptor.update.type.size;
  if (descriptor.update.has_input()) {
    access.spread_input.resize(size);
    WindowAccess::pairs_in(access.spread_input).unpack(descriptor.input);
    descriptor.input = access.spread_input;
  }
  if (descriptor.update.fetches) {
    access.spread_output.resize(size);
    descriptor.output = access.spread_output;
  }
}

detail::WindowAccessDescriptor describe_access(const AccessPlan& plan, ConstView input,
                                               MutableView output) {
  return {.target = plan.target.window.target,
          .rank = plan.target.rank,
          .offset = static_cast<std::uint64_t>(plan.target.data.start()),
          .update = plan.update,
          .input = input,
          .output = output.subview(0, static_cast<std::size_t>(plan.size)),
          .expected = plan.expected};
}

/// For an access that may need copies, or may outlast the call.
void start_with_state(const AccessPlan& plan, MPI_Request* request) {
  const TargetData& target = plan.target;
  const auto access = std::make_shared<WindowAccess>();
  access->input = plan.input.packed();
  access->output = plan.output.packed();
  access->fetched = static_cast<std::size_t>(plan.size);
  if (overlaps(access->input, access->output)) access->input.use_copy();
  access->input.load();
  auto descriptor = describe_access(plan, access->input.view(), access->output.view());
  if (!target.data.is_contiguous()) descriptor.runs = runs_of(plan);
  if (plan.has_short_pairs) spread_pairs(*access, descriptor);
  access->held_bytes += (descriptor.runs.capacity() * sizeof(Extent)) +
                        access->spread_input.size() + access->spread_output.size();
  for (const Packed* data : {&access->input, &access->output})
    access->held_bytes += data->has_copy() ? data->view().size() : 0;
  detail::start_polled(descriptor, access->request);
  if (access->request.test()) return access->settle();
  target.window.epochs.add(target.rank, access);
  if (request == nullptr) return;
  std::unique_ptr<Request> made = std::make_unique<AccessRequest>(access, target);
  *request = add_request(made);
}

/// `request` may be null. It has been set for an access that ends within the call.
[[gnu::noinline]] void run_access(const AccessPlan& plan, MPI_Request* request) {
  const TargetData& target = plan.target;
  if (!target.window.part(target.rank).is_direct || world.has_devices ||
      !target.data.is_contiguous() || !plan.input.is_contiguous() || !plan.output.is_contiguous() ||
      overlap(plan.input.bytes(), plan.output.bytes()))
    return start_with_state(plan, request);
  auto descriptor = describe_access(plan, plan.input.bytes(), plan.output.bytes());
  detail::RequestOf<void> done;
  detail::start_polled(descriptor, done);
  check(done.error);
}

void require_room(MPI_Count size, MPI_Count room) {
  if (size > room)
    fail(MPI_ERR_TRUNCATE, "the access has ", size, " bytes, but their destination has ", room);
}

/// Returns false if both have gaps.
[[gnu::noinline]] bool copy_with_gaps(Data to, Data from) {
  const auto size = static_cast<std::size_t>(from.size());
  if (to.is_contiguous()) {
    from.pack({reinterpret_cast<void*>(to.start()), size});
  } else if (from.is_contiguous()) {
    to.unpack({reinterpret_cast<const void*>(from.start()), size});
  } else {
    return false;
  }
  return true;
}

bool copy_directly(const Data& to, const Data& from) {
  if (!to.is_contiguous() || !from.is_contiguous()) [[unlikely]]
    return copy_with_gaps(to, from);
  std::memmove(reinterpret_cast<void*>(to.start()), reinterpret_cast<const void*>(from.start()),
               static_cast<std::size_t>(from.size()));
  return true;
}

void put_into(const TargetData& target, const OriginData& origin, MPI_Request* request) {
  if (target.rank != MPI_PROC_NULL) require_room(origin.size, target.data.size());
  if (!target.admits(origin.size, request)) return;
  if (const auto mapped = target.mapped(); mapped && copy_directly(*mapped, origin.data)) return;
  run_access({target, {WindowVerb::write}, origin.size, origin}, request);
}

void get_from(const TargetData& target, const OriginData& origin, MPI_Request* request) {
  if (target.rank != MPI_PROC_NULL) require_room(target.data.size(), origin.size);
  if (!target.admits(target.data.size(), request)) return;
  if (const auto mapped = target.mapped(); mapped && copy_directly(origin.data, *mapped)) return;
  run_access({target, {WindowVerb::read, true}, target.data.size(), {}, origin}, request);
}

void require_elements(const OriginData& origin, const Datatype& element) {
  if (origin.size == 0) return;
  const Datatype& own = element_of(*origin.data.type);
  if (own.arithmetic != element.arithmetic)
    fail(MPI_ERR_TYPE, "the origin has ", own.name, ", but the target has ", element.name);
}

/// `result` is null for an accumulate that fetches nothing.
void accumulate_into(const TargetData& target, const OriginData& origin, const OriginData* result,
                     MPI_Op op, MPI_Request* request) {
  const MPI_Count size = result != nullptr ? target.data.size() : origin.size;
  if (target.rank != MPI_PROC_NULL) require_room(origin.size, target.data.size());
  if (size == 0 || target.rank == MPI_PROC_NULL) {
    std::ignore = target.admits(0, request);
    return;
  }
  const Datatype& element = element_of(*target.data.type);
  const WindowUpdate update = update_for(op, element, result != nullptr);
  require_elements(origin, element);
  if (result != nullptr) {
    require_elements(*result, element);
    require_room(size, result->size);
    if (update.has_input() && origin.size != size)
      fail(MPI_ERR_COUNT, "the origin has ", origin.size, " bytes, but the target has ", size);
  }
  if (!target.admits(size, request)) return;
  const OriginData output = result != nullptr ? *result : OriginData{};
  if (const auto mapped = target.mapped();
      mapped && mapped->is_contiguous() && origin.is_contiguous() && output.is_contiguous() &&
      element.is_one_run && !overlap(origin.bytes(), output.bytes())) [[likely]] {
    return communicator::one_sided::update_memory(
        *target.window.target, target.rank, update,
        {reinterpret_cast<std::byte*>(mapped->start()), static_cast<std::size_t>(size)},
        origin.bytes().data(), output.bytes().data());
  }
  run_access({target, update, size, origin, output, {}, !element.is_one_run}, request);
}

void Put(const void* origin, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
         MPI_Count target_count, MPI_Datatype target_type, MPI_Win window,
         MPI_Request* request = nullptr) {
  put_into({rank, displacement, target_count, target_type, window}, {origin, count, type}, request);
}

void Get(void* origin, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
         MPI_Count target_count, MPI_Datatype target_type, MPI_Win window,
         MPI_Request* request = nullptr) {
  get_from({rank, displacement, target_count, target_type, window}, {origin, count, type}, request);
}

void Accumulate(const void* origin, MPI_Count count, MPI_Datatype type, int rank,
                MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type, MPI_Op op,
                MPI_Win window, MPI_Request* request = nullptr) {
  accumulate_into({rank, displacement, target_count, target_type, window}, {origin, count, type},
                  nullptr, op, request);
}

void Get_accumulate(const void* origin, MPI_Count count, MPI_Datatype type, void* result,
                    MPI_Count result_count, MPI_Datatype result_type, int rank,
                    MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                    MPI_Op op, MPI_Win window, MPI_Request* request = nullptr) {
  const OriginData fetched{result, result_count, result_type};
  accumulate_into({rank, displacement, target_count, target_type, window},
                  op == MPI_NO_OP ? OriginData{} : OriginData{origin, count, type}, &fetched, op,
                  request);
}

void Fetch_and_op(const void* origin, void* result, MPI_Datatype type, int rank,
                  MPI_Aint displacement, MPI_Op op, MPI_Win window) {
  if (datatypes[type]->arithmetic == nullptr) fail(MPI_ERR_TYPE, "the datatype is not predefined");
  Get_accumulate(origin, 1, type, result, 1, type, rank, displacement, 1, type, op, window);
}

void Compare_and_swap(const void* origin, const void* compare, void* result, MPI_Datatype type,
                      int rank, MPI_Aint displacement, MPI_Win window) {
  const TargetData target{rank, displacement, 1, type, window};
  const Arithmetic* arithmetic = target.data.type->arithmetic;
  if (arithmetic == nullptr || !(arithmetic->takes(bit_and) || arithmetic->takes(logical_and)))
    fail(MPI_ERR_TYPE, "only a predefined integer, logical value or byte can be swapped");
  const Data expected = Data::of(compare, 1, type);
  const AccessPlan plan{
      .target = target,
      .update = {.verb = WindowVerb::compare_swap, .fetches = true, .type = arithmetic->element},
      .size = expected.size(),
      .input = {origin, 1, type},
      .output = {result, 1, type},
      .expected = view_at(expected.start(), expected.size())};
  if (target.admits(plan.size, nullptr)) run_access(plan, nullptr);
}

/// Sets the last argument, an `MPI_Request*`, for an access that ends within the call.
template <class... Arguments>
void preset_request(Arguments... arguments) {
  at(std::get<sizeof...(arguments) - 1>(std::tuple{arguments...})) = sent_at_once();
}

void Rput(auto... arguments) {
  preset_request(arguments...);
  Put(arguments...);
}

void Rget(auto... arguments) {
  preset_request(arguments...);
  Get(arguments...);
}

void Raccumulate(auto... arguments) {
  preset_request(arguments...);
  Accumulate(arguments...);
}

void Rget_accumulate(auto... arguments) {
  preset_request(arguments...);
  Get_accumulate(arguments...);
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT_HOT(HALYARD_MPI_WINDOW_ACCESSES)
HALYARD_MPI_EXPORT(HALYARD_MPI_OTHER_WINDOW_ACCESSES)
