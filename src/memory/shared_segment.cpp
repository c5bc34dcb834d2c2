#include "memory/shared_segment.hpp"

#include <sys/mman.h>

#include <utility>

namespace halyard {

SharedSegment::SharedSegment(SharedFile file, Permission permission)
    : memory_{file.map(0, file.handle().size, permission)}, file_{std::move(file)} {}

SharedSegment SharedSegment::create(std::size_t size) {
  SharedFile file = SharedFile::create();
  file.grow_by(size);
  return {std::move(file), Permission::read_write};
}

SharedSegment SharedSegment::open(const Handle& handle, Permission permission) {
  return of_another_process(SharedFile::open(handle, permission), permission);
}

SharedSegment SharedSegment::adopt(const Handle& handle, FileDescriptor file) {
  return of_another_process(SharedFile::adopt(handle, std::move(file)), Permission::read_write);
}

SharedSegment SharedSegment::of_another_process(SharedFile file, Permission permission) {
  if (file.current_size() != file.handle().size)
    throw system_error{Error::protocol_violation,
                       "a shared segment differs from its handle in size"};
  SharedSegment segment{std::move(file), permission};
  segment.withdraw_offer();
  return segment;
}

void SharedSegment::free_pages(std::size_t offset, std::size_t size) const {
  const std::size_t start = round_up(offset, page_size());
  const std::size_t end = (offset + size) / page_size() * page_size();
  if (start < end && !is_inherited()) ::madvise(data() + start, end - start, MADV_REMOVE);
}

void SharedSegment::unmap_until_used(std::size_t offset, std::size_t size) const {
  ::madvise(data() + offset, size, MADV_DONTNEED);
}

}  // namespace halyard
