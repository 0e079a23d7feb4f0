#include "speech/conformer/common_words.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "speech/stream/words.h"

namespace parley::speech::conformer {
namespace {

struct Language {
  const char* code;
  std::string_view words;  // each between spaces
};

// clang-format off
constexpr auto kLanguages = std::to_array<Language>({
  {"bg", " и в на не да се е за от с че по са като това аз ти той тя ние ще но който която или си ми го при след има много как какво със във беше към може "},
  {"cs", " a v se na je že to s z do o k i ale jako jsem jsou jste byl byla bylo pro po za by si co jak tak už jen nebo který která které není když také ve ze ano ne já být může při "},
  {"da", " og i at det er en til på de af for med den der som har ikke et jeg du han hun vi var men om så kan fra skal være blev hvad hvor eller efter også meget noget mig nej ja tak "},
  {"de", " der die das und ist in zu den nicht ein eine ich du er sie es wir mit von auf für im dem des sich auch an als war was wie aber oder wenn dass noch nur hat haben sind wird werden bei nach aus so ja nein bitte danke "},
  {"el", " και το η ο να της την του σε με για από που είναι τα οι των στο στην θα δεν ένα μια τον αλλά αυτό ναι όχι "},
  {"en", " the a an and or but of to in on at by for with from as is are was were be been am it its this that these those i you he she we they me him her us them my your his our their not no yes do does did have has had will would can could should"
         " what who which when where why how there here if so then than all any some one two up out about into over just now very more like know said get go see please thank thanks hello okay yeah well oh don't i'm it's that's "},
  {"es", " el la los las de del que y en un una es no se por con para su al lo como más pero sus le ya o este esta sí muy sin hay son está fue yo me mi qué cuando también a gracias hola "},
  {"et", " ja on ei et see ta ka kui oli ma sa me te nad aga või mis kes kas oma siis seda selle ning nii veel väga kus olen mida jah ole "},
  {"fi", " ja on ei että se oli hän mutta kun niin myös ovat tai jos kuin sen minä sinä me he tämä mitä ole olen voi vain nyt joka sitten kanssa kyllä kiitos "},
  {"fr", " le la les de des du un une et est en que qui dans pour pas ne sur au aux avec ce cette il elle ils je tu nous vous on se son sa ses plus par mais ou sont a à été c'est j'ai oui non merci bonjour "},
  {"hr", " i u je se na da za su s od ne a to o što koji koja koje kao ali ili iz sam će bi bio biti ja ti mi kako nije samo još već ovo može hvala "},
  {"hu", " a az és hogy nem is egy van meg de ez csak már mint volt el ki még vagy ha én te ő mi nagyon azt ezt kell lesz mert igen köszönöm "},
  {"it", " il lo la i gli le di del della dei che e è in un una non per con si da al alla nel nella sono ma come più anche io mi ti ci ho ha questo questa se a o sì no grazie ciao "},
  {"lt", " ir yra kad į su ne tai iš o bet kaip aš tu jis ji mes buvo ar apie per nuo iki kai kas labai tik dar jau taip savo ačiū "},
  {"lv", " un ir ka ar no uz par es tu viņš viņa mēs tas bet kā vai kas lai arī nav bija to tā pēc līdz ļoti tikai jau jā nē paldies "},
  {"mt", " u li ta' ma' fi hu hi huwa hija dan din kien kienet minn għal biex jew imma jien int aħna kif ukoll ħafna hemm mhux iva le grazzi tal fil il "},
  {"nl", " de het een en van in is dat op te niet ik je hij zij ze we met voor zijn was er aan ook als maar om dan of die dit bij naar uit nog wat heeft hebben wordt kan ja nee "},
  {"pl", " i w na z nie się to że do jest a o jak ale po co tak za od dla są czy przez być był była już tylko może ja ty ten jego który które bardzo mnie dziękuję "},
  {"pt", " o a os as de do da dos das que e é em no na um uma não para com por se mais como mas ao ou foi são eu ele ela você seu sua muito já está isso também sim obrigado "},
  {"ro", " și de la în a cu o un pe că nu este se din care să mai pentru sunt dar sau ce eu tu el ea al au fost ca acest foarte da mulțumesc "},
  {"ru", " и в не на я что он она с как а то это по но мы вы они к у из за от о так все был была было же бы для или если когда только уже его её меня есть да нет спасибо "},
  {"sk", " a v sa na je že to s z do o k aj ale ako som sú ste bol bola bolo pre po za by si čo tak už len alebo ktorý ktorá ktoré nie keď tiež vo zo áno ja byť môže pri "},
  {"sl", " in je v se na da za so z s od ne pa to o ki kot ali iz sem bo bi bil biti jaz ti mi kako ni samo še že tudi lahko kaj zelo ker hvala "},
  {"sv", " och i att det är en till på de av för med den som har inte ett jag du han hon vi var men om så kan från ska vara blev vad eller efter också mycket något mig nej ja tack "},
  {"uk", " і й в у не на я що він вона з як а та це по але ми ви вони до із за від про так все був була було ж би для або якщо коли тільки вже його її мене є ні дякую "},
});
// clang-format on

constexpr float kLikelyBonus = 1.5F;
constexpr float kSureLead = 2;

}  // namespace

std::vector<std::string> EuropeanLanguages() {
  std::vector<std::string> codes(kLanguages.size());
  std::ranges::transform(kLanguages, codes.begin(), &Language::code);
  return codes;
}

std::pair<std::string, float> GuessLanguage(std::span<const Word> words,
                                            const std::string& likely) {
  std::set<std::string> keys;
  for (const Word& word : words) keys.insert(absl::StrCat(" ", Folded(word), " "));
  std::vector<std::pair<float, const char*>> scores;
  for (const Language& language : kLanguages) {
    const auto hits = std::ranges::count_if(
        keys, [&](const std::string& key) { return absl::StrContains(language.words, key); });
    scores.emplace_back(static_cast<float>(hits) + (likely == language.code ? kLikelyBonus : 0),
                        language.code);
  }
  std::ranges::sort(scores, std::greater(), &std::pair<float, const char*>::first);
  const float lead = scores[0].first - scores[1].first;
  if (lead == 0) return {"", 0};
  return {scores[0].second, lead >= kSureLead ? 1 : 0.5F};
}

}  // namespace parley::speech::conformer
