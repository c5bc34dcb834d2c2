#include "net/psk.hpp"

#include <openssl/core_names.h>
#include <openssl/kdf.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <iterator>
#include <memory>

#include "net/openssl.hpp"

namespace halyard {

// HKDF with SHA-256. Its output is the key, and then the id.
Psk Psk::derive(std::string_view secret, std::string_view purpose) {
  const openssl::Call call;
  const std::unique_ptr<EVP_KDF, void (*)(EVP_KDF*)> hkdf{::EVP_KDF_fetch(nullptr, "HKDF", nullptr),
                                                          ::EVP_KDF_free};
  const std::unique_ptr<EVP_KDF_CTX, void (*)(EVP_KDF_CTX*)> context{::EVP_KDF_CTX_new(hkdf.get()),
                                                                     ::EVP_KDF_CTX_free};
  openssl::require(context != nullptr);
  std::string digest = "SHA256";
  std::string input{secret};
  std::string info = "halyard " + std::string{purpose};
  const std::array parameters{
      ::OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest.data(), 0),
      ::OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, input.data(), input.size()),
      ::OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, info.data(), info.size()),
      ::OSSL_PARAM_construct_end()};
  Psk psk;
  std::array<unsigned char, sizeof psk.key + (kIdSize / 2)> output{};
  openssl::require(
      ::EVP_KDF_derive(context.get(), output.data(), output.size(), parameters.data()) == 1);
  std::copy_n(output.begin(), psk.key.size(), psk.key.begin());
  boost::algorithm::hex_lower(output.begin() + psk.key.size(), output.end(),
                              std::back_inserter(psk.id));
  return psk;
}

bool same_secret(std::string_view a, std::string_view b) {
  return a.size() == b.size() && ::CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace halyard
