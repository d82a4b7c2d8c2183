"""What kernels would otherwise call in Numba's C library, in LLVM's IR."""

RUNTIME = """
declare ptr @PyMem_RawMalloc(i64)
declare void @PyMem_RawFree(ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)

; One block holds the count of references, the data's address at byte 24, and then the data,
; from a line of the cache. Numba raises MemoryError for null.
define ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) {
  %total = add i64 %size, 128
  %block = call ptr @PyMem_RawMalloc(i64 %total)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %done, label %fill
fill:
  store i64 1, ptr %block
  %start = ptrtoint ptr %block to i64
  %beyond = add i64 %start, 127
  %data = and i64 %beyond, -64
  %field = getelementptr i8, ptr %block, i64 24
  %address = inttoptr i64 %data to ptr
  store ptr %address, ptr %field
  br label %done
done:
  ret ptr %block
}

define void @NRT_MemInfo_call_dtor(ptr %block) {
  call void @PyMem_RawFree(ptr %block)
  ret void
}

define void @release_capsule(ptr %capsule) {
  %block = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  %before = atomicrmw sub ptr %block, i64 1 acq_rel
  %was_last = icmp eq i64 %before, 1
  %unused = select i1 %was_last, ptr %block, ptr null
  call void @PyMem_RawFree(ptr %unused)
  ret void
}

; Numba reshapes only contiguous arrays. This gives the strides of C order, and 0 for the other.
define i32 @numba_attempt_nocopy_reshape(
    i64 %old_ndim, ptr %old_shape, ptr %old_strides,
    i64 %ndim, ptr %shape, ptr %strides, i64 %itemsize, i32 %is_fortran) {
start:
  br label %next
next:
  %after = phi i64 [%ndim, %start], [%axis, %next]
  %stride = phi i64 [%itemsize, %start], [%wider, %next]
  %axis = sub i64 %after, 1
  %stride_at = getelementptr i64, ptr %strides, i64 %axis
  store i64 %stride, ptr %stride_at
  %length_at = getelementptr i64, ptr %shape, i64 %axis
  %length = load i64, ptr %length_at
  %wider = mul i64 %stride, %length
  %has_more = icmp sgt i64 %axis, 0
  br i1 %has_more, label %next, label %done
done:
  %succeeded = xor i32 %is_fortran, 1
  ret i32 %succeeded
}
"""
