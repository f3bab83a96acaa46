#include "gridwarp/tosa.h"

#include <nlohmann/json.hpp>

#include "fuzz/calls.h"
#include "fuzz/text.h"
#include "tosa/base64.h"

namespace gridwarp::testing {
namespace {

using Json = nlohmann::json;

class Tosa : public ::testing::Test {
 protected:
  template <class Error = ArgumentError>
  void expect_refused(const std::string& text) {
    expect_error<Error>(text, [&] { tosa::lower_grid_sample(spec); });
  }

  tosa::GridSampleSpec spec{{2, 5, 8, 9}, {2, 20, 33, 2}};
};

TEST_F(Tosa, AFuzzedPayloadIsRefusedOrRoundTrips) {
  const std::string text = encode(tosa::lower_grid_sample(spec).payload);
  for_each_seed(500, [&](std::uint64_t seed) {
    Random random(seed);
    tosa::Payload payload;
    try {
      payload = tosa::decode(mutated(text, random));
    } catch (const ArgumentError&) {
      return;
    }
    EXPECT_TRUE(tosa::decode(encode(payload)) == payload);
  });
}

TEST_F(Tosa, APayloadRoundTrips) {
  for (const DType dtype : {DType::float32, DType::float16}) {
    spec.dtype = dtype;
    spec.grid_first = dtype == DType::float16;
    const tosa::Payload payload = tosa::lower_grid_sample(spec).payload;
    EXPECT_TRUE(tosa::decode(encode(payload)) == payload);
  }
}

TEST_F(Tosa, Base64HasEachKindOfPadding) {
  std::vector<std::uint32_t> words;
  for (const char* text : {"AwIjBw==", "AwIjBwMCIwc=", "AwIjBwMCIwcDAiMH"}) {
    words.push_back(0x07230203);
    EXPECT_EQ(tosa::to_base64(words), text);
    EXPECT_EQ(tosa::from_base64(text), words);
  }
  for (const char* text : {"AwIjBw", "AwIj", "AwI*Bw==", "AwIj Bw==", "AwIjBw==AwIj"})
    EXPECT_FALSE(tosa::from_base64(text)) << text;
}

TEST_F(Tosa, AMalformedPayloadIsRefusedWithTheNameOfTheField) {
  const tosa::Payload payload = tosa::lower_grid_sample(spec).payload;
  const Json good = Json::parse(encode(payload));
  const auto expect_named = [&](const std::string& field, const Json& value) {
    Json bad = good;
    bad[field] = value;
    SCOPED_TRACE(field + " = " + value.dump().substr(0, 40));
    expect_error(field, [&] { tosa::decode(bad.dump()); });
  };
  for (const auto& item : good.items()) {
    if (item.key().ends_with("_type")) continue;  // the converter does not read it either
    for (const Json& value :
         {Json(), Json(-1), Json(1.5), Json(99), Json("other"), Json::array(), Json(1LL << 40)})
      expect_named(item.key(), value);
  }
  for (const Json& groups : {Json{1, 1}, Json{0, 1, 1}, Json{1, 65536, 1}, Json{1, "1", 1}})
    expect_named("workgroup_sizes", groups);
  expect_named("input_1_binding", 1);
  for (const std::size_t words :
       {std::size_t{0}, std::size_t{5}, std::size_t{8}, payload.spirv.size() - 1}) {
    expect_named("shader_code", tosa::to_base64(std::span(payload.spirv).first(words)));
  }
  for (const char* text : {"", "[]", "{\"entry_point\":"})
    expect_error("implementation_attrs", [&] { tosa::decode(text); });

  tosa::Payload unbound = payload;
  unbound.inputs.pop_back();
  expect_error("shader_code uses binding 2", [&] { encode(unbound); });
}

TEST_F(Tosa, ChannelsLastHoldsForTheOutputToo) {
  spec.channels_last = true;
  EXPECT_EQ(tosa::lower_grid_sample(spec).output.shape, (Dims{2, 20, 33, 9}));
}

TEST_F(Tosa, WhatAVgfCannotHoldIsRefusedWithTheReason) {
  const tosa::GridSampleSpec good = spec;
  spec.input_shape[0] = -1;
  expect_refused("input has the dynamic shape (-1, 5, 8, 9)");
  spec = good;
  spec.grid_shape[1] = 0;
  expect_refused("grid has the empty shape");
  spec = good;
  spec.dtype = DType::bfloat16;
  expect_refused<TypeError>("input has type bfloat16, expected float32 or float16");
  spec = good;
  spec.input_shape = {2, 5, 8000, 9000};
  expect_refused("under 1 GiB");
  spec.input_shape = {};
  expect_refused("one to three spatial axes");
}

}  // namespace
}  // namespace gridwarp::testing
