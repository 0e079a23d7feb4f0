// Messages in any order, on templates that expect one.
#include "session/rig.h"
#include "support/random.h"

namespace parley::test {
namespace {

constexpr const char* kAny = "{% for m in messages %}{{ m.role }}({{ m.content }}){% endfor %}";
// As Gemma 3 and Llama 2: the system prompt is part of the first turn, and speakers alternate.
constexpr const char* kFoldsSystem = R"({% set has = messages[0].role == 'system' -%}
{% for m in messages[1 if has else 0:] -%}
{{ raise_exception('alternate') if m.role != loop.cycle('user', 'assistant') -}}
{{ m.role }}({{ messages[0].content ~ '+' if has and loop.first }}{{ m.content | trim }})
{%- endfor %})";
// As Gemma 2.
constexpr const char* kRefusesSystem = R"({% for m in messages -%}
{{ raise_exception('alternate') if m.role != loop.cycle('user', 'assistant') -}}
{{ m.role }}({{ m.content }})
{%- endfor %})";
// As SmolLM3.
constexpr const char* kDropsLaterSystem =
    "{% for m in messages %}{% if loop.first or m.role != 'system' %}"
    "{{ m.role }}({{ m.content }}){% endif %}{% endfor %}";
// As Llama 3 with tools.
constexpr const char* kAssumesUser = R"({% set at = 1 if messages[0].role == 'system' else 0 -%}
{{ raise_exception('no user') if messages | length == at -}}
{% for m in messages %}{{ 'user' if loop.index0 == at else m.role }}({{ m.content }}){% endfor %})";
// As Mistral: the system prompt joins the last message, if that is the user's.
constexpr const char* kMovesSystem = R"({% set has = messages[0].role == 'system' -%}
{% for m in messages[1 if has else 0:] -%}
{{ raise_exception('alternate') if m.role != loop.cycle('user', 'assistant') -}}
{{ m.role }}({{ messages[0].content ~ '+' if has and loop.last and m.role == 'user' }}
{{- m.content }})
{%- endfor %})";

class Roles : public FakeModel {
 protected:
  // A letter of `roles` for each message, whose text is that letter and its index.
  std::string Prompt(std::string_view roles, bool continues = false) {
    SessionOptions options{.turn_open = true, .continue_final_message = continues};
    for (const char role : roles) {
      const char* name = role == 's' ? "system" : role == 'u' ? "user" : "assistant";
      options.messages.push_back({name, role + std::to_string(options.messages.size())});
    }
    runtime->jobs.clear();
    Must(Decode(*Open(std::move(options)), {.max_tokens = 1}));
    return Spell(runtime->jobs.at(0));
  }
};

TEST_F(Roles, AreLeftAloneWhereTheTemplateTakesThem) {
  Load(kAny);
  EXPECT_EQ(Prompt("ssauus"), "system(s0)system(s1)assistant(a2)user(u3)user(u4)system(s5)");
  EXPECT_EQ(Prompt("s"), "system(s0)");
}

TEST_F(Roles, AreRearrangedWhereItDoesNot) {
  Load(kFoldsSystem);
  EXPECT_EQ(Prompt("ssu"), "user(s0\n\ns1+u2)");
  EXPECT_EQ(Prompt("sau"), "user(s0+)assistant(a1)user(u2)");
  EXPECT_EQ(Prompt("uu"), "user(u0\n\nu1)");
  EXPECT_EQ(Prompt("s"), "user(s0+)");
  EXPECT_EQ(Prompt("uasu"), "user(u0)assistant(a1)user(s2\n\nu3)");
  Load(kRefusesSystem);
  EXPECT_EQ(Prompt("su"), "user(s0\n\nu1)");
  Load(kAssumesUser);
  EXPECT_EQ(Prompt("sauu"), "system(s0)user()assistant(a1)user(u2)user(u3)");
}

TEST_F(Roles, InAnyOrderLoseNoMessageAndNoAnswerChangesItsSpeaker) {
  for (const char* chat_template :
       {kFoldsSystem, kRefusesSystem, kDropsLaterSystem, kAssumesUser, kMovesSystem}) {
    Load(chat_template);
    for (unsigned seed = 0; seed < 60; ++seed) {
      Random random(seed);
      std::string roles;
      for (int left = random.Int(1, 7); left > 0; --left) roles += "sua"[random.Int(0, 2)];
      const std::string prompt = Prompt(roles, roles.ends_with('a') && seed % 2 == 0);
      for (size_t i = 0; i < roles.size(); ++i) {
        const size_t at = prompt.find(roles[i] + std::to_string(i));
        ASSERT_NE(at, std::string::npos) << roles << " gave " << prompt;
        EXPECT_EQ(prompt.substr(0, prompt.rfind('(', at)).ends_with("assistant"), roles[i] == 'a')
            << roles << " gave " << prompt;
      }
    }
  }
}

TEST_F(Roles, OnlyAMessageOfTheAssistantThatTheTemplateKeepsCanBeContinued) {
  Load(kFoldsSystem);
  EXPECT_EQ(Prompt("ua", true), "user(u0)assistant(a1");
  EXPECT_EQ(Prompt("u", true), "user(u0");
  EXPECT_THAT(engine->OpenSession({.continue_final_message = true}),
              Fails(Code::kInvalidArgument, "a message"));
  Load("{{ messages[0].content }}");
  EXPECT_THAT(Decode(*Open({.messages = {{"user", "Hi"}, {"assistant", "Ho"}},
                            .continue_final_message = true})),
              Fails(Code::kInvalidArgument, "drops the last message"));
}

}  // namespace
}  // namespace parley::test
