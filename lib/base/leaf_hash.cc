#include <cstring>
#include <vector>

#include "base/hash.h"

#ifdef TENSORMOUNT_HAS_IPSEC_MB
#define NO_COMPAT_IMB_API_053  // Its old names include SHA1 and MD5, as macros.
#include <intel-ipsec-mb.h>
#endif

namespace tensormount {
namespace {

constexpr size_t kLeaf = 32 * kKiB;

ByteSpan LeafOf(ByteSpan bytes, size_t number) {
  return bytes.subspan(number * kLeaf, std::min(kLeaf, bytes.size() - number * kLeaf));
}

#ifdef TENSORMOUNT_HAS_IPSEC_MB
// Up to 16 leaves at once. False if that would be no faster, or if any was not done.
bool HashInLanes(ByteSpan bytes, std::span<Digest> leaves) {
  constexpr size_t kFewestLeaves = 8;  // An empty lane costs as much as a full one.
  if (leaves.size() < kFewestLeaves) return false;
  thread_local IMB_ARCH processor = IMB_ARCH_NONE;
  thread_local const Handle<IMB_MGR, free_mb_mgr> owner = [] {
    Handle<IMB_MGR, free_mb_mgr> made(Allocated(alloc_mb_mgr(0)));
    init_mb_mgr_auto(made.get(), &processor);
    return made;
  }();
  if (processor < IMB_ARCH_AVX2) return false;

  IMB_MGR* manager = owner.get();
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
