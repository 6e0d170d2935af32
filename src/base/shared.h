#pragma once

#include <memory>
#include <utility>

namespace rankrun {

// An immutable value that is cheap to copy, and never null. Messages hold their large parts in one, so that
// what is broadcast to many links is in memory once. On the wire it is a plain T.
template <class T>
class Shared {
 public:
  Shared() : Shared(T{}) {}
  explicit Shared(T value) : value_(std::make_shared<const T>(std::move(value))) {}

  const T& operator*() const { return *value_; }
  const T* operator->() const { return value_.get(); }

  void save(auto& archive) const { archive(*value_); }
  void load(auto& archive) {
    T value;
    archive(value);
    *this = Shared(std::move(value));
  }

 private:
  std::shared_ptr<const T> value_;
};

}  // namespace rankrun
