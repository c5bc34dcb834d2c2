/* Part of the table in halyard_mpi_functions.h. */
#ifndef HALYARD_MPI_FILES_H
#define HALYARD_MPI_FILES_H

/* clang-format off */
#define HALYARD_MPI_FILES(F, C) \
  F(int, File_close, (MPI_File*)) \
  F(int, File_delete, (const char*, MPI_Info)) \
  F(int, File_get_amode, (MPI_File, int*)) \
  F(int, File_get_atomicity, (MPI_File, int*)) \
  F(int, File_get_group, (MPI_File, MPI_Group*)) \
  F(int, File_get_info, (MPI_File, MPI_Info*)) \
  F(int, File_get_size, (MPI_File, MPI_Offset*)) \
  F(int, File_open, (MPI_Comm, const char*, int, MPI_Info, MPI_File*)) \
  F(int, File_preallocate, (MPI_File, MPI_Offset)) \
  F(int, File_set_atomicity, (MPI_File, int)) \
  F(int, File_set_info, (MPI_File, MPI_Info)) \
  F(int, File_set_size, (MPI_File, MPI_Offset)) \
  F(int, File_sync, (MPI_File))

#define HALYARD_MPI_FILE_VIEWS(F, C) \
  F(int, File_get_byte_offset, (MPI_File, MPI_Offset, MPI_Offset*)) \
  F(int, File_get_position, (MPI_File, MPI_Offset*)) \
  F(int, File_get_position_shared, (MPI_File, MPI_Offset*)) \
  F(int, File_get_type_extent, (MPI_File, MPI_Datatype, MPI_Aint*)) \
  C(File_get_type_extent, (MPI_File, MPI_Datatype, MPI_Count*)) \
  F(int, File_get_view, (MPI_File, MPI_Offset*, MPI_Datatype*, MPI_Datatype*, char*)) \
  F(int, File_seek, (MPI_File, MPI_Offset, int)) \
  F(int, File_seek_shared, (MPI_File, MPI_Offset, int)) \
  F(int, File_set_view, (MPI_File, MPI_Offset, MPI_Datatype, MPI_Datatype, const char*, MPI_Info))

#define HALYARD_MPI_FILE_ACCESSES(F, C) \
  F(int, File_iread, (MPI_File, void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iread, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iread_all, (MPI_File, void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iread_all, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iread_at, (MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iread_at, (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iread_at_all, (MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iread_at_all, (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iread_shared, (MPI_File, void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iread_shared, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iwrite, (MPI_File, const void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iwrite, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iwrite_all, (MPI_File, const void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iwrite_all, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iwrite_at, (MPI_File, MPI_Offset, const void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iwrite_at, (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iwrite_at_all, (MPI_File, MPI_Offset, const void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iwrite_at_all, (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype, \
    MPI_Request*)) \
  F(int, File_iwrite_shared, (MPI_File, const void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iwrite_shared, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_read, (MPI_File, void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_read, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_read_all, (MPI_File, void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_read_all, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_read_all_begin, (MPI_File, void*, int, MPI_Datatype)) \
  C(File_read_all_begin, (MPI_File, void*, MPI_Count, MPI_Datatype)) \
  F(int, File_read_all_end, (MPI_File, void*, MPI_Status*)) \
  F(int, File_read_at, (MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_read_at, (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_read_at_all, (MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_read_at_all, (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_read_at_all_begin, (MPI_File, MPI_Offset, void*, int, MPI_Datatype)) \
  C(File_read_at_all_begin, (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype)) \
  F(int, File_read_at_all_end, (MPI_File, void*, MPI_Status*)) \
  F(int, File_read_ordered, (MPI_File, void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_read_ordered, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_read_ordered_begin, (MPI_File, void*, int, MPI_Datatype)) \
  C(File_read_ordered_begin, (MPI_File, void*, MPI_Count, MPI_Datatype)) \
  F(int, File_read_ordered_end, (MPI_File, void*, MPI_Status*)) \
  F(int, File_read_shared, (MPI_File, void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_read_shared, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_write, (MPI_File, const void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_write, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_write_all, (MPI_File, const void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_write_all, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_write_all_begin, (MPI_File, const void*, int, MPI_Datatype)) \
  C(File_write_all_begin, (MPI_File, const void*, MPI_Count, MPI_Datatype)) \
  F(int, File_write_all_end, (MPI_File, const void*, MPI_Status*)) \
  F(int, File_write_at, (MPI_File, MPI_Offset, const void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_write_at, (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_write_at_all, (MPI_File, MPI_Offset, const void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_write_at_all, (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_write_at_all_begin, (MPI_File, MPI_Offset, const void*, int, MPI_Datatype)) \
  C(File_write_at_all_begin, (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype)) \
  F(int, File_write_at_all_end, (MPI_File, const void*, MPI_Status*)) \
  F(int, File_write_ordered, (MPI_File, const void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_write_ordered, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_write_ordered_begin, (MPI_File, const void*, int, MPI_Datatype)) \
  C(File_write_ordered_begin, (MPI_File, const void*, MPI_Count, MPI_Datatype)) \
  F(int, File_write_ordered_end, (MPI_File, const void*, MPI_Status*)) \
  F(int, File_write_shared, (MPI_File, const void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_write_shared, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Status*))

#define HALYARD_MPI_REPRESENTATIONS(F, C) \
  F(int, Register_datarep, (const char*, MPI_Datarep_conversion_function*, \
    MPI_Datarep_conversion_function*, MPI_Datarep_extent_function*, void*)) \
  C(Register_datarep, (const char*, MPI_Datarep_conversion_function_c*, \
    MPI_Datarep_conversion_function_c*, MPI_Datarep_extent_function*, void*))

#define HALYARD_MPI_ALL_FILES(F, C) \
  HALYARD_MPI_FILES(F, C) \
  HALYARD_MPI_FILE_VIEWS(F, C) \
  HALYARD_MPI_FILE_ACCESSES(F, C) \
  HALYARD_MPI_REPRESENTATIONS(F, C)
/* clang-format on */

#endif
