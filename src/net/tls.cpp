#include "net/tls.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "core/explained.hpp"
#include "net/openssl.hpp"

namespace halyard {
namespace {

// RFC 8446 allows some 24 million records under one AES-GCM key, and OpenSSL does not count them.
constexpr std::uint32_t kRecordsPerKey = 1U << 22U;

// A replayed first flight can never finish, but it has a valid key in it, and so would be waited
// for like a real client. This remembers the random numbers of some thousands of recent ones.
bool is_replay(const SSL* session) {
  static constinit std::array<std::atomic<std::uint64_t>, 4096> recent{};
  std::uint64_t random = 0;
  ::SSL_get_client_random(session, reinterpret_cast<unsigned char*>(&random), sizeof random);
  return recent.at(random % recent.size()).exchange(random) == random;
}

}  // namespace

/// What OpenSSL calls.
struct Tls::Callbacks {
  static Tls& owner_of(SSL* session) { return *static_cast<Tls*>(SSL_get_app_data(session)); }

  static int read(BIO* bio, char* into, std::size_t most, std::size_t* size) {
    Tls& tls = *static_cast<Tls*>(::BIO_get_data(bio));
    const Bytes input = tls.input_.bytes();
    BIO_clear_retry_flags(bio);
    *size = std::min(most, input.size());
    if (*size == 0) {
      BIO_set_retry_read(bio);
      tls.wanted_ = most;
      return 0;
    }
    copy_bytes(into, input.data(), *size);
    tls.input_.consume(*size);
    return 1;
  }

  static int write(BIO* bio, const char* bytes, std::size_t size, std::size_t* taken) {
    Buffer& output = static_cast<Tls*>(::BIO_get_data(bio))->output_;
    std::span<std::byte> room;
    if (attempt([&] { room = output.room(); }) || room.size() < size) return 0;
    copy_bytes(room.data(), bytes, size);
    output.end += size;
    *taken = size;
    return 1;
  }

  static long control(BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
    return command == BIO_CTRL_FLUSH ? 1 : 0;
  }

  static SSL_SESSION* session_for(SSL* ssl, const Psk& psk) {
    constexpr std::array<unsigned char, 2> aes_128_gcm_sha256{0x13, 0x01};
    SSL_SESSION* session = ::SSL_SESSION_new();
    if (session != nullptr &&
        ::SSL_SESSION_set1_master_key(session, psk.key.data(), psk.key.size()) == 1 &&
        ::SSL_SESSION_set_cipher(session, ::SSL_CIPHER_find(ssl, aes_128_gcm_sha256.data())) == 1 &&
        ::SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) == 1) {
      return session;
    }
    ::SSL_SESSION_free(session);
    return nullptr;
  }

  static int use_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** id,
                     std::size_t* id_size, SSL_SESSION** session) {
    const Psk& psk = owner_of(ssl).psk_;
    *id = reinterpret_cast<const unsigned char*>(psk.id.data());
    *id_size = psk.id.size();
    *session = session_for(ssl, psk);
    return *session == nullptr ? 0 : 1;
  }

  static int find_key(SSL* ssl, const unsigned char* id, std::size_t id_size,
                      SSL_SESSION** session) {
    Tls& tls = owner_of(ssl);
    std::optional<Psk> found;
    if (attempt([&] { found = tls.find_(ConstView{id, id_size}.as_string()); }) || !found) return 0;
    tls.psk_ = std::move(*found);
    *session = session_for(ssl, tls.psk_);
    return *session == nullptr ? 0 : 1;
  }

  static BIO_METHOD* new_bio_method() {
    BIO_METHOD* method = ::BIO_meth_new(BIO_TYPE_SOURCE_SINK, "halyard");
    openssl::require(method != nullptr);
    ::BIO_meth_set_read_ex(method, read);
    ::BIO_meth_set_write_ex(method, write);
    ::BIO_meth_set_ctrl(method, control);
    return method;
  }

  static SSL_CTX* new_context() {
    SSL_CTX* context = ::SSL_CTX_new(::TLS_method());
    openssl::require(
        context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
        SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) == 1 &&
        ::SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1 &&
        ::SSL_CTX_set_num_tickets(context, 0) == 1 && ::SSL_CTX_set_block_padding(context, 0) == 1);
    // The default would add a post-quantum share, which takes a second packet. The pre-shared key
    // already gives that protection.
    if (SSL_CTX_set1_groups_list(context, "X25519:P-256") != 1) ::ERR_clear_error();
    // The host's OpenSSL configuration must not take the key exchange away.
    ::SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    ::SSL_CTX_set_psk_use_session_callback(context, use_key);
    ::SSL_CTX_set_psk_find_session_callback(context, find_key);
    return context;
  }
};

Tls::Tls(Psk psk) : psk_{std::move(psk)} {
  open_session();
  // No certificate is trusted, so a server that offers one in place of the key fails.
  ::SSL_set_verify(session_.get(), SSL_VERIFY_PEER, nullptr);
  ::SSL_set_connect_state(session_.get());
}

Tls::Tls(FindPsk find) : find_{std::move(find)} {
  open_session();
  ::SSL_set_accept_state(session_.get());
}

Tls::~Tls() {
  const ForkDelay delay;
  session_.reset();
}

const char* Tls::library_version() { return ::OpenSSL_version(OPENSSL_VERSION_STRING); }

void Tls::open_session() {
  const openssl::Call call;
  static SSL_CTX* const context = Callbacks::new_context();
  static const BIO_METHOD* const bio_method = Callbacks::new_bio_method();
  session_ = {::SSL_new(context), ::SSL_free};
  BIO* bio = session_ == nullptr ? nullptr : ::BIO_new(bio_method);
  openssl::require(bio != nullptr);
  ::BIO_set_data(bio, this);
  ::BIO_set_init(bio, 1);
  ::SSL_set_bio(session_.get(), bio, bio);
  openssl::require(SSL_set_app_data(session_.get(), this) == 1);
}

bool Tls::shake_hands(error_code& error) {
  const openssl::Call call;
  wanted_ = 0;
  const bool had_key = !psk_.id.empty();
  // OpenSSL counts a session under a pre-shared key as reused.
  if (::SSL_do_handshake(session_.get()) == 1 && ::SSL_session_reused(session_.get()) == 1) {
    find_ = nullptr;
    return true;
  }
  if (wanted_ == 0 || (!had_key && !psk_.id.empty() && is_replay(session_.get())))
    error = Error::wrong_key;
  ::ERR_clear_error();
  return false;
}

error_code Tls::encrypt(Bytes plain) {
  if (++records_ % kRecordsPerKey == 0) {
    const openssl::Call call;
    ::SSL_key_update(session_.get(), SSL_KEY_UPDATE_NOT_REQUESTED);
    ::SSL_do_handshake(session_.get());
  }
  std::size_t taken = 0;
  if (::SSL_write_ex(session_.get(), plain.data(), plain.size(), &taken) == 1) return {};
  ::ERR_clear_error();
  return explained(Error::transport_failure, "OpenSSL could not encrypt");
}

std::size_t Tls::decrypt(std::span<std::byte> into, error_code& error) {
  wanted_ = 0;
  std::size_t size = 0;
  const bool has_read = ::SSL_read_ex(session_.get(), into.data(), into.size(), &size) == 1;
  has_plaintext_ = has_read && size == into.size() && ::SSL_pending(session_.get()) != 0;
  if (has_read) return size;
  if (wanted_ != 0) return 0;
  ::ERR_clear_error();
  error = explained(Error::protocol_violation, "bytes were changed, dropped or added on the way");
  return 0;
}

}  // namespace halyard
