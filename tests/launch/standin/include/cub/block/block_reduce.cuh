// For threads that run one after another, thread 0 last. As in cub, only thread 0 gets the sum.
namespace cub {
template <class T, int threads> struct BlockReduce {
  struct TempStorage { T sum; };
  TempStorage& storage;
  BlockReduce(TempStorage& given) : storage(given) {}
  T Sum(T value) { return storage.sum = threadIdx.x == threads - 1 ? value : storage.sum + value; }
};
}
