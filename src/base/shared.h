#pragma once

#include <memory>
#include <utility>

namespace rankrun {

// An immutable value that is cheap to copy: what is broadcast to many links is held once.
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
