#include "mpi/files/transfer.hpp"

#include "mpi/messages/status.hpp"
#include "storage/two_phase.hpp"

namespace halyard::mpi {

FileTransfer::FileTransfer(OpenFile& file, storage::Direction direction, const void* buffer,
                           MPI_Count count, MPI_Datatype type)
    : file_{file},
      direction_{direction},
      data_{Data::of(buffer, count, type)},
      type_{data_.type->shared_from_this()},
      is_atomic_{file.is_atomic} {
  file.require(direction);
  {
    const std::scoped_lock lock{file.mutex};
    view_ = file.view;
    stripe_ = file.hints.collective_buffering ? file.hints.buffer_size : 0;
  }
  stored_ = view_->representation.layout_of(*type_);
  const MPI_Count length = times(count, stored_->size);
  if (length == 0 || (view_->is_empty() && direction == storage::Direction::read)) return;
  if (view_->is_empty()) fail(MPI_ERR_IO, "the view has no room for ", length, " bytes");
  if (view_->position_of(view_->offset_of(length)) != length)
    fail(MPI_ERR_TYPE, length, " bytes are no whole number of the view's etypes");
  if (!conversion() && length != data_.size())
    fail(MPI_ERR_CONVERSION, "the data has another size in the file, but no conversion function");

  if (!conversion() && data_.is_contiguous()) {
    const MutableView own = view_at(data_.start(), length);
    if (!is_on_device(own)) {
      bytes_ = own.as_span();
      return;
    }
  }
  copy_ = {MemoryKind::host, static_cast<std::size_t>(length)};
  bytes_ = copy_.as_span();
  if (direction == storage::Direction::read) {
    ++datatypes[type]->handle_holders;
    handle_.reset(type);
  } else if (conversion()) {
    conversion()(data_, type, *stored_, count * type_->basic_elements, bytes_);
  } else {
    data_.pack(copy_);
  }
}

const Representation::Convert& FileTransfer::conversion() const {
  const Representation& representation = view_->representation;
  return direction_ == storage::Direction::read ? representation.read : representation.write;
}

void FileTransfer::place_at(MPI_Count position) {
  access_ = view_->access(direction_, checked_count(position, "the position", MPI_ERR_IO), bytes_);
}

void FileTransfer::place_at_offset(MPI_Offset offset) {
  file_.require_offsets();
  place_at(view_->position_of(offset));
}

void FileTransfer::place_at_own_pointer() {
  file_.require_offsets();
  const std::scoped_lock lock{file_.mutex};
  place_at(file_.position);
  file_.position += size();
}

void FileTransfer::place_at_shared_pointer() {
  place_at(size() == 0 ? 0 : file_.shared_position->take(size()));
}

void FileTransfer::place_in_order() { place_at(file_.shared_position->take_in_order(size())); }

void FileTransfer::run_alone() {
  std::optional<storage::PosixFile::Lock> lock;
  if (is_atomic_) lock.emplace(*file_.posix, access_.bounds, direction_);
  moved_ = file_.posix->transfer(access_);
}

void FileTransfer::run_with_others() {
  // In an exchange, several ranks would each make a part of this access.
  if (is_atomic_) return run_alone();
  moved_ = storage::transfer_together(file_.comm->native, *file_.posix, access_, stripe_);
}

void FileTransfer::finish(MPI_Status* status) {
  MPI_Count in_memory = moved_;
  const bool fills_from_copy = direction_ == storage::Direction::read && !copy_.empty();
  if (conversion()) {
    // The file may end inside a basic element.
    std::optional<MPI_Count> elements;
    for (MPI_Count whole = moved_; !elements; --whole) elements = stored_->basic_elements_in(whole);
    if (fills_from_copy)
      conversion()(data_, handle_.get(), *stored_, *elements, bytes_.first(moved_));
    in_memory = type_->bytes_of(*elements);
  } else if (fills_from_copy) {
    data_.unpack(copy_.subview(0, static_cast<std::size_t>(moved_)));
  }
  describe(status, MPI_ANY_SOURCE, MPI_ANY_TAG, in_memory);
}

}  // namespace halyard::mpi
