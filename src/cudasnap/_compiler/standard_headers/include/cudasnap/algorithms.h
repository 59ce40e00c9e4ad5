// The rest of <algorithm>.
#pragma once

// libcu++ had its algorithms for some releases before it gave their header a public name.
#if __has_include(<cuda/std/algorithm>) || __has_include(<cuda/std/__algorithm_>)
#if __has_include(<cuda/std/algorithm>)
#include <cuda/std/algorithm>
#else
#include <cuda/std/__algorithm_>
#endif

#include "../utility"

namespace std {
using __cu::all_of; using __cu::any_of; using __cu::binary_search; using __cu::copy;
using __cu::copy_backward; using __cu::copy_if; using __cu::copy_n; using __cu::count; using __cu::count_if;
using __cu::equal; using __cu::equal_range; using __cu::fill; using __cu::fill_n; using __cu::find;
using __cu::find_if; using __cu::find_if_not; using __cu::for_each; using __cu::generate;
using __cu::is_sorted; using __cu::iter_swap; using __cu::lexicographical_compare; using __cu::lower_bound;
using __cu::make_heap; using __cu::max_element; using __cu::merge; using __cu::min_element;
using __cu::minmax; using __cu::minmax_element; using __cu::mismatch; using __cu::none_of;
using __cu::partial_sort; using __cu::partition; using __cu::pop_heap; using __cu::push_heap;
using __cu::remove; using __cu::remove_if; using __cu::replace; using __cu::reverse; using __cu::rotate;
using __cu::sort_heap; using __cu::swap_ranges; using __cu::transform; using __cu::unique;
using __cu::upper_bound;
}
#endif
