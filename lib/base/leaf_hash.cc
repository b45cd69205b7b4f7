#include <cstring>
#include <vector>

#include "base/hash.h"

#ifdef TENSORMOUNT_HAS_IPSEC_MB
#define NO_COMPAT_IMB_API_053  // Otherwise the header defines macros named SHA1 and MD5.
#include <intel-ipsec-mb.h>
#endif

namespace tensormount {
namespace {

constexpr size_t kLeaf = 32 * kKiB;

ByteSpan LeafOf(ByteSpan bytes, size_t number) {
  return bytes.subspan(number * kLeaf, std::min(kLeaf, bytes.size() - number * kLeaf));
}

#ifdef TENSORMOUNT_HAS_IPSEC_MB
struct Lanes {
  Handle<IMB_MGR, free_mb_mgr> manager;
  // SIMD pays off only with at least this many leaves to hash, since an empty lane costs as much as a full one.
  size_t fewest_leaves;
};

// Chooses which libipsec-mb implementation hashes several buffers at once, one buffer per lane. Without AVX-512, the
// library defaults to AVX2 (8 lanes). We prefer its SHA-NI implementation (2 lanes), which is twice as fast.
Lanes FastestLanes() {
  Handle<IMB_MGR, free_mb_mgr> manager(Allocated(alloc_mb_mgr(0)));
  IMB_ARCH widest = IMB_ARCH_NONE;
  init_mb_mgr_auto(manager.get(), &widest);
  if (widest < IMB_ARCH_AVX512 && (manager->features & IMB_FEATURE_SHANI) != 0 && widest >= IMB_ARCH_SSE) {
    init_mb_mgr_sse(manager.get());
    return {std::move(manager), 2};
  }
  return {std::move(manager), widest < IMB_ARCH_AVX2 ? SIZE_MAX : 8};
}

// Hashes several leaves at once with SIMD. Returns false if SIMD would be no faster than hashing the leaves one at a
// time, or if libipsec-mb fails to hash a leaf.
bool HashInLanes(ByteSpan bytes, std::span<Digest> leaves) {
  if (leaves.size() < 2) return false;
  thread_local const Lanes lanes = FastestLanes();
  if (leaves.size() < lanes.fewest_leaves) return false;

  IMB_MGR* manager = lanes.manager.get();
  size_t done = 0;
  const auto count = [&](const IMB_JOB* job) {
    if (job != nullptr && job->status == IMB_STATUS_COMPLETED) ++done;
    return job != nullptr;
  };
  for (size_t number = 0; number < leaves.size(); ++number) {
    IMB_JOB& job = *IMB_GET_NEXT_JOB(manager);
    std::memset(&job, 0, sizeof job);
    job.cipher_mode = IMB_CIPHER_NULL;
    job.cipher_direction = IMB_DIR_ENCRYPT;
    job.chain_order = IMB_ORDER_HASH_CIPHER;
    job.hash_alg = IMB_AUTH_SHA_256;
    job.src = LeafOf(bytes, number).data();
    job.msg_len_to_hash_in_bytes = LeafOf(bytes, number).size();
    job.auth_tag_output = leaves[number].data();
    job.auth_tag_output_len_in_bytes = sizeof(Digest);
    count(IMB_SUBMIT_JOB(manager));
  }
  while (count(IMB_FLUSH_JOB(manager))) {
  }
  return done == leaves.size();
}
#else
bool HashInLanes(ByteSpan /*bytes*/, std::span<Digest> /*leaves*/) { return false; }
#endif

}  // namespace

Digest LeafHash(ByteSpan bytes) {
  std::vector<Digest> leaves(DivideUp(bytes.size(), kLeaf));
  if (!HashInLanes(bytes, leaves)) {
    for (size_t number = 0; number < leaves.size(); ++number) leaves[number] = Sha256::Of(LeafOf(bytes, number));
  }
  Sha256 root;
  for (const Digest& leaf : leaves) root.Add(leaf);
  return root.Finish();
}

}  // namespace tensormount
