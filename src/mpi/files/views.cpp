// Views, and the file pointers that move in them.

#include "mpi/entry.hpp"
#include "mpi/files/open_file.hpp"
#include "mpi/info.hpp"

namespace halyard::mpi {
namespace {

void File_set_view(MPI_File handle, MPI_Offset displacement, MPI_Datatype etype,
                   MPI_Datatype filetype, const char* representation, MPI_Info info) {
  const auto file = file_of(handle);
  const auto name = std::hash<std::string_view>{}(representation == nullptr ? "" : representation);
  const bool is_current =
      file->has_mode(MPI_MODE_SEQUENTIAL) && displacement == MPI_DISPLACEMENT_CURRENT;
  std::shared_ptr<FileView> view;
  const auto make_view = [&] {
    check_info(info);
    if (file->has_mode(MPI_MODE_SEQUENTIAL) && !is_current)
      fail(MPI_ERR_ARG, "a sequential file takes only MPI_DISPLACEMENT_CURRENT");
    view = std::make_shared<FileView>(is_current ? 0 : displacement, etype, filetype,
                                      representation_named(representation),
                                      !file->has_mode(MPI_MODE_RDONLY));
  };
  run_together(*file, FileCall::set_view, make_view, static_cast<MPI_Count>(name));
  const MPI_Count current = file->shared_position->settled();
  file->shared_position->seek(0);
  if (is_current) view->displacement = file->current_view()->byte_at(current);
  const std::scoped_lock lock{file->mutex};
  file->view = std::move(view);
  file->position = 0;
  file->hints.update(info);
}

void File_get_view(MPI_File file, MPI_Offset* displacement, MPI_Datatype* etype,
                   MPI_Datatype* filetype, char* representation) {
  const auto view = file_of(file)->current_view();
  at(displacement) = view->displacement;
  at(etype) = at(filetype) = MPI_DATATYPE_NULL;
  put_text(representation, view->representation.name, MPI_MAX_DATAREP_STRING);
  *etype = handle_for(view->etype);
  *filetype = handle_for(view->filetype);
}

void File_get_byte_offset(MPI_File file, MPI_Offset offset, MPI_Offset* byte) {
  const auto view = file_of(file)->current_view();
  at(byte) = view->byte_at(view->position_of(offset));
}

void File_get_type_extent(MPI_File file, MPI_Datatype type, MPI_Count* extent) {
  at(extent) = file_of(file)->current_view()->representation.layout_of(*datatypes[type])->extent();
}

/// Where a seek from the position `current` leads.
MPI_Count sought_position(const OpenFile& file, const FileView& view, MPI_Count current,
                          MPI_Offset offset, int whence) {
  file.require_offsets();
  if (whence == MPI_SEEK_SET) return view.position_of(offset);
  if (whence == MPI_SEEK_CUR) return view.position_of(plus(view.offset_of(current), offset));
  if (whence != MPI_SEEK_END) fail(MPI_ERR_ARG, "the seek starts from ", whence);
  return view.position_of(plus(view.end_of(file.size()), offset));
}

void File_seek(MPI_File handle, MPI_Offset offset, int whence) {
  const auto file = file_of(handle);
  const std::scoped_lock lock{file->mutex};
  with_file_errors([&] {
    file->position = sought_position(*file, *file->view, file->position, offset, whence);
  });
}

void File_get_position(MPI_File handle, MPI_Offset* offset) {
  const auto file = file_of(handle);
  file->require_offsets();
  const std::scoped_lock lock{file->mutex};
  at(offset) = file->view->offset_of(file->position);
}

void File_seek_shared(MPI_File handle, MPI_Offset offset, int whence) {
  const auto file = file_of(handle);
  run_together(*file, FileCall::seek_shared, [] {}, whence);
  MPI_Count position = file->shared_position->settled();
  const auto find = [&] {
    position = sought_position(*file, *file->current_view(), position, offset, whence);
  };
  run_together(*file, FileCall::seek_shared, find, offset);
  file->shared_position->seek(position);
}

void File_get_position_shared(MPI_File handle, MPI_Offset* offset) {
  const auto file = file_of(handle);
  with_file_errors(
      [&] { at(offset) = file->current_view()->offset_of(file->shared_position->take(0)); });
}

}  // namespace

std::shared_ptr<const FileView> OpenFile::current_view() {
  const std::scoped_lock lock{mutex};
  return view;
}

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_FILE_VIEWS)
