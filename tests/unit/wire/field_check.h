// Finds a field that is missing from its structure's `serialize`. Encoding and decoding cannot show that,
// since both skip the same field.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <typeindex>
#include <variant>
#include <vector>

namespace rankrun::wire {

// Stands for one initializer of any type. It is never called.
struct AnyField {
  template <class T>
  operator T() const&&;
};

// An aggregate has as many fields as it accepts initializers.
template <class T, class... Fields>
constexpr size_t field_count() {
  if constexpr (requires { T{Fields{}..., AnyField{}}; }) {
    return field_count<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

// Call visit<T>(), which checks T and every type that its fields lead to, and then read faulty(). A type that
// it cannot look into does not compile.
class FieldCheck {
 public:
  template <class T>
  void visit() {
    if (has_seen<T>()) return;
    seen_.emplace(typeid(T));
    T value{};
    look_into(value);
  }

  template <class T>
  bool has_seen() const {
    return seen_.contains(typeid(T));
  }
  // The types' mangled names.
  const std::vector<std::string>& faulty() const { return faulty_; }

 private:
  struct Extent {
    size_t size = 0;
    size_t alignment = 0;
  };

  // An archive that notes where each field lies, and visits its type.
  struct Recorder {
    FieldCheck& check;
    std::map<const void*, Extent> fields;

    template <class... Fields>
    void operator()(const Fields&... listed) {
      (fields.try_emplace(&listed, Extent{sizeof(Fields), alignof(Fields)}), ...);
      (check.visit<Fields>(), ...);
    }
  };

  // A class with private fields cannot be counted, so those that it lists must add up to its size.
  template <class T>
  static bool are_all_fields(const std::map<const void*, Extent>& fields) {
    if constexpr (std::is_aggregate_v<T>) {
      return fields.size() == field_count<T>();
    } else {
      const auto aligned = [](size_t offset, size_t unit) { return (offset + unit - 1) / unit * unit; };
      size_t end = 0;
      for (const auto& [address, field] : fields) end = aligned(end, field.alignment) + field.size;
      return aligned(end, alignof(T)) == sizeof(T);
    }
  }

  template <class T>
  void look_into(T& value) {
    Recorder recorder{*this, {}};
    if constexpr (requires { value.serialize(recorder); }) {
      value.serialize(recorder);
      if (!are_all_fields<T>(recorder.fields)) faulty_.emplace_back(typeid(T).name());
    } else if constexpr (requires { value.save(recorder); }) {
      value.save(recorder);  // such a class sends another form of itself, and rebuilds its fields from that
    } else if constexpr (requires { typename T::value_type; }) {
      visit<typename T::value_type>();  // a string, vector or optional
    } else {
      static_assert(std::is_arithmetic_v<T> || std::is_enum_v<T>);
    }
  }

  template <class... Alternatives>
  void look_into(std::variant<Alternatives...>& /*value*/) {
    (visit<Alternatives>(), ...);
  }

  template <class Count, class Unit>
  void look_into(std::chrono::duration<Count, Unit>& /*value*/) {}

  std::set<std::type_index> seen_;
  std::vector<std::string> faulty_;
};

}  // namespace rankrun::wire
