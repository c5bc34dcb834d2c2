#include "mpi/collectives/reducing.hpp"

#include "communicator/mpi_support.hpp"
#include "mpi/collectives/aliasing.hpp"
#include "mpi/entry.hpp"

namespace halyard::mpi {
constinit Table<MPI_Op, std::unique_ptr<Operation>> operations;

namespace {

/// Room for elements as the program lays them out.
class Unpacked {
 public:
  Unpacked(const Datatype& type, MPI_Count count) : data_{.count = count, .type = &type} {
    const auto [low, high] = repeat(around(type.bounds, type.true_bounds), count, type.extent());
    // Aligns the elements as they would be from address zero.
    const auto slack = static_cast<MPI_Aint>(static_cast<std::size_t>(low) % 64);
    room_ = {MemoryKind::host, static_cast<std::size_t>(high - low + slack)};
    data_.address = reinterpret_cast<MPI_Aint>(room_.data()) + slack - low;
  }

  void* fill(ConstView packed) {
    data_.unpack(packed);
    return reinterpret_cast<void*>(data_.address);
  }

  void read(MutableView packed) const { data_.pack(packed); }

 private:
  Data data_;
  Buffer room_;
};

/// A program's function, for packed elements of one type.
struct UserKernel {
  UserKernel(Operation its_operation, MPI_Datatype its_handle)
      : operation{std::move(its_operation)}, type{datatypes[its_handle]}, handle{its_handle} {
    ++datatypes[handle]->handle_holders;
  }
  UserKernel(const UserKernel&) = delete;
  UserKernel& operator=(const UserKernel&) = delete;
  ~UserKernel() { let_go_of(handle); }

  static void run(const void* self, void* out, const void* left, const void* right,
                  std::size_t count) {
    const auto& kernel = *static_cast<const UserKernel*>(self);
    const auto size = static_cast<std::size_t>(kernel.type->size);
    const auto widest = std::max<MPI_Aint>({std::abs(kernel.type->extent()), kernel.type->size, 1});
    const auto step = static_cast<std::size_t>(std::max<MPI_Aint>(1, (256 << 10) / widest));
    for (std::size_t done = 0; done < count; done += step) {
      const auto part = [&](auto* start) {
        return BasicView<std::remove_pointer_t<decltype(start)>>{start, count * size}.subview(
            done * size, step * size);
      };
      kernel.combine(part(out), part(left), part(right));
    }
  }

  void combine(MutableView out, ConstView left, ConstView right) const {
    const MPI_Count count = static_cast<MPI_Count>(out.size()) / type->size;
    const bool is_as_packed = type->is_contiguous(2) && type->true_bounds.low == 0;
    if (is_as_packed && out.data() != left.data()) {
      if (out.data() != right.data()) copy(out, right);
      return call(const_cast<void*>(left.data()), out.data(), count);
    }
    Unpacked result{*type, count};
    if (is_as_packed) {
      call(out.data(), result.fill(right), count);
    } else {
      call(Unpacked{*type, count}.fill(left), result.fill(right), count);
    }
    result.read(out);
  }

  void call(void* in, void* in_and_out, MPI_Count count) const {
    MPI_Datatype its_type = handle;
    int small_count = static_cast<int>(count);
    if (const auto* small = std::get_if<MPI_User_function*>(&operation.function))
      return (*small)(in, in_and_out, &small_count, &its_type);
    if (const auto* with_state = std::get_if<MPIX_User_function_x*>(&operation.function))
      return (*with_state)(in, in_and_out, count, handle, operation.state.get());
    std::get<MPI_User_function_c*>(operation.function)(in, in_and_out, &count, &its_type);
  }

  Operation operation;
  SharedType type;
  MPI_Datatype handle;
};

void Op_create(auto* function, int is_commutative, MPI_Op* made) {
  if (function == nullptr) fail(MPI_ERR_ARG, "the function is null");
  at(made) = operations.add(std::make_unique<Operation>(function, is_commutative != 0));
}

void Op_create_x(MPIX_User_function_x* function, MPIX_Destructor_function* destroy,
                 int is_commutative, void* state, MPI_Op* made) {
  Op_create(function, is_commutative, made);
  operations[*made]->state = {state, destroy != nullptr ? destroy : +[](void* /*state*/) {}};
}

void Op_free(MPI_Op* op) {
  if (at(op) != MPI_OP_NULL) decltype(operations)::require_made(*op);
  operations.take(*op);
}

void Op_commutative(MPI_Op op, int* flag) {
  const bool is_for_windows = op == MPI_REPLACE || op == MPI_NO_OP;
  put_flag(flag, !is_for_windows && operations[op]->is_commutative);
}

void Reduce_local(const void* in, void* in_and_out, MPI_Count count, MPI_Datatype type, MPI_Op op) {
  const Reducing reducing{op, type};
  Packed left = reducing.packed(in, count);
  Packed right = reducing.packed(in_and_out, count);
  if (right.view().empty()) return;
  refuse_aliasing(left, right);
  for (Packed* operand : {&left, &right}) {
    if (is_on_device(operand->view())) operand->use_copy();
    operand->load();
  }
  communicator::reduce_into(right.view(), left.view(), reducing.reduction(), reducing.element);
  right.store();
}

[[gnu::constructor]] void define_operations() {
  // In the order of `Operator`.
  const std::array all{MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_LAND,   MPI_LOR,
                       MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
  for (std::size_t i = 0; i < all.size(); ++i)
    operations.define(all.at(i), std::make_unique<Operation>(static_cast<Operator>(i)));
}

}  // namespace

[[gnu::noinline]] Reducing Reducing::of_any(MPI_Op op, MPI_Datatype type) {
  if (op == MPI_REPLACE || op == MPI_NO_OP) fail(MPI_ERR_OP, "the operation is only for windows");
  const Datatype& layout = *datatypes[type];
  const Operation& operation = *operations[op];
  Reducing made;
  made.type_ = type;
  if (const Operator* built_in = std::get_if<Operator>(&operation.function)) {
    const Arithmetic* arithmetic = layout.arithmetic;
    if (arithmetic == nullptr || !arithmetic->takes(*built_in)) {
      fail(MPI_ERR_OP, "the operation does not apply to ",
           arithmetic == nullptr ? "a derived datatype" : layout.name);
    }
    made.operator_ = *built_in;
    made.element = arithmetic->element;
    made.keeps_padding_ = std::cmp_not_equal(layout.size, made.element.size);
    if (arithmetic->reduction_for != nullptr)
      made.function_.reset(new Reduction{arithmetic->reduction_for(*built_in)});
    return made;
  }

  if (std::cmp_greater(layout.size, UINT32_MAX))
    fail(MPI_ERR_TYPE, "an element of 4 GiB or more cannot be reduced");
  made.element = {.size = std::max(1U, static_cast<std::uint32_t>(layout.size)),
                  .scalar = Scalar::other};
  made.function_.reset(new Reduction{communicator::reduction_by(
      UserKernel::run, std::make_shared<UserKernel>(operation, type), made.element,
      operation.is_commutative ? Commutative::yes : Commutative::no)});
  return made;
}

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_OPERATIONS)
HALYARD_MPIX_OPERATIONS(HALYARD_MPIX_ENTER)
